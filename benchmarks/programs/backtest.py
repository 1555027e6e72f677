"""A moving-average backtest over ticks in a structured array, with a cool-down and daily P&L."""

import numpy as np

TICK = np.dtype([("time", "datetime64[s]"), ("bid", "f8"), ("ask", "f8"), ("size", "i4")])


def function(ticks, config):
    cooldown = np.timedelta64(config["cooldown_minutes"], "m")
    fast = slow = (ticks[0]["bid"] + ticks[0]["ask"]) / 2
    position, cash = 0, 0.0
    last_trade = ticks[0]["time"]
    equity = np.empty(len(ticks))
    trades = []
    for i, tick in enumerate(ticks):
        mid = (tick["bid"] + tick["ask"]) / 2
        fast += config["fast"] * (mid - fast)
        slow += config["slow"] * (mid - slow)
        target = config["lot"] if fast > slow else -config["lot"]
        if target != position and tick["time"] - last_trade >= cooldown:
            quantity = int(np.clip(target - position, -tick["size"], tick["size"]))
            price = tick["ask"] if quantity > 0 else tick["bid"]
            cash -= quantity * price
            position += quantity
            last_trade = tick["time"]
            trades.append((i, quantity, price))
        equity[i] = cash + position * mid
    days = ticks["time"].astype("datetime64[D]")
    close = np.r_[np.flatnonzero(days[1:] != days[:-1]), len(ticks) - 1]
    drawdown = np.max(np.maximum.accumulate(equity) - equity)
    return np.diff(equity[close], prepend=0), drawdown, len(trades)


def inputs(n):
    rng = np.random.default_rng(9)
    ticks = np.zeros(n, TICK)
    ticks["time"] = np.datetime64("2024-01-01T00:00:00") + np.cumsum(rng.integers(1, 60, n))
    mid = 100 + np.cumsum(rng.normal(0, 0.01, n))
    ticks["bid"], ticks["ask"] = mid - 0.005, mid + 0.005
    ticks["size"] = rng.integers(50, 500, n)
    return ticks, {"fast": 0.05, "slow": 0.005, "lot": 100, "cooldown_minutes": 15}


SMALL, LARGE = 10000, 700000
