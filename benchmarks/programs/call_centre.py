"""Operations research: a discrete-event simulation of a call centre with impatient customers."""

import heapq
import itertools
import random
import statistics
from collections import deque
from dataclasses import dataclass, field


@dataclass
class Call:
    arrived: float
    answered: float | None = None
    gave_up: bool = False


@dataclass(order=True)
class Event:
    time: float
    seq: int
    kind: str = field(compare=False)
    call: Call | None = field(default=None, compare=False)


class Centre:
    def __init__(self, agents, arrival_rate, service_mean, patience):
        self.free, self.rate, self.service_mean, self.patience = (
            agents,
            arrival_rate,
            service_mean,
            patience,
        )
        self.now = 0
        self.events, self.calls, self.queue = [], [], deque()
        self._ids = itertools.count()

    def schedule(self, delay, kind, call=None):
        heapq.heappush(self.events, Event(self.now + delay, next(self._ids), kind, call))

    def dispatch(self):
        while self.free and self.queue:
            call = self.queue.popleft()
            if not call.gave_up:
                self.free -= 1
                call.answered = self.now
                self.schedule(random.gammavariate(2, self.service_mean / 2), "done")

    def run(self, until):
        self.schedule(0, "arrival")
        while self.events and self.now < until:
            event = heapq.heappop(self.events)
            self.now = event.time
            match event.kind:
                case "arrival":
                    call = Call(self.now)
                    self.calls.append(call)
                    self.queue.append(call)
                    self.schedule(random.expovariate(self.rate), "arrival")
                    self.schedule(random.expovariate(1 / self.patience), "abandon", call)
                case "abandon":
                    event.call.gave_up = event.call.answered is None
                case "done":
                    self.free += 1
            self.dispatch()


def function(config, minutes):
    random.seed(7)
    centre = Centre(**config)
    centre.run(minutes)
    waits = [c.answered - c.arrived for c in centre.calls if c.answered is not None]
    lost = sum(c.gave_up for c in centre.calls) / len(centre.calls)
    return (
        statistics.fmean(waits),
        statistics.median(waits),
        statistics.quantiles(waits, n=10)[-1],
        round(lost, 4),
    )


def inputs(n):
    return {"agents": 10, "arrival_rate": 2.4, "service_mean": 4.0, "patience": 6.0}, n


SMALL, LARGE = 300, 35000
