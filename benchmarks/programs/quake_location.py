"""Geoscience: locate earthquakes from P-wave arrival times with Geiger's method."""

import warnings
from collections import namedtuple

import numpy as np

Station = namedtuple("Station", "code x y elevation")
VP = 5.8  # km/s


class LocationError(Exception):
    pass


def travel_time(hypo, sta):
    d = np.array([hypo[0] - sta.x, hypo[1] - sta.y, hypo[2] + sta.elevation])
    r = np.linalg.norm(d)
    return r / VP, d / (r * VP)


def locate(picks, stations, max_iter=20, damping=1e-4):
    if len(picks) < 5:
        raise LocationError(f"only {len(picks)} picks")
    first = stations[min(picks, key=picks.get)]
    m = np.array([first.x + 1, first.y + 1, 10.0, min(picks.values()) - 2])
    for _ in range(max_iter):
        G, res = [], []
        for code, t_obs in picks.items():
            t, grad = travel_time(m[:3], stations[code])
            G.append([*grad, 1.0])
            res.append(t_obs - m[3] - t)
        G, res = np.array(G), np.array(res)
        dm = np.linalg.solve(G.T @ G + damping * np.eye(4), G.T @ res)
        m += np.clip(dm, -10, 10)
        m[2] = abs(m[2])
        if np.all(np.abs(dm) < 1e-3):
            return m, np.sqrt(np.mean(res**2))
    raise LocationError("did not converge")


def function(events, network):
    stations = {s.code: s for s in network}
    catalogue, failed = [], []
    for i, picks in enumerate(events):
        try:
            (x, y, z, t0), rms = locate(picks, stations)
        except (LocationError, np.linalg.LinAlgError) as err:
            failed.append((i, str(err)))
            continue
        if rms > 5:
            warnings.warn(f"event {i}: large residual {rms:.1f} s", stacklevel=2)
        catalogue.append({"id": i, "x": x, "y": y, "depth": z, "time": t0, "rms": rms})
    depths = [e["depth"] for e in catalogue]
    return np.percentile(depths, [10, 50, 90]), max(catalogue, key=lambda e: e["rms"])["id"], failed


def inputs(n):
    rng = np.random.default_rng(4)
    network = [
        Station(f"ST{i:02d}", *rng.uniform(-50, 50, 2).tolist(), rng.uniform(0, 2))
        for i in range(10)
    ]
    events = []
    for _ in range(n):
        hypo = rng.uniform([-30, -30, 5], [30, 30, 25])
        events.append(
            {
                s.code: float(travel_time(hypo, s)[0] + rng.normal(0, 0.05))
                for s in network
                if rng.random() < 0.75
            }
        )
    return events, network


SMALL, LARGE = 30, 3000
