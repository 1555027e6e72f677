"""Chemistry: stochastic simulation of a reaction network that is given as text."""

import logging
import math

import numpy as np

log = logging.getLogger(__name__)


class Reaction:
    def __init__(self, equation, rate):
        left, right = equation.split("->")
        self.reactants = self._parse(left)
        self.products = self._parse(right)
        self.rate = rate
        self.fired = 0

    @staticmethod
    def _parse(side):
        out = {}
        for term in side.split("+"):
            term = term.strip()
            if not term:
                continue
            if term[0].isdigit():
                out[term[1:]] = int(term[0])
            else:
                out[term] = 1
        return out

    def propensity(self, state):
        a = self.rate
        for species, order in self.reactants.items():
            a *= math.comb(state[species], order)
        return a

    def fire(self, state):
        for species, k in self.reactants.items():
            state[species] -= k
        for species, k in self.products.items():
            state[species] += k
        self.fired += 1


def function(network, initial, t_end, seed=0):
    rng = np.random.default_rng(seed)
    reactions = [Reaction(eq, k) for eq, k in network]
    state = dict(initial)
    t, times, history = 0.0, [], []
    while t < t_end:
        a = np.array([r.propensity(state) for r in reactions])
        total = a.sum()
        if total == 0:
            log.warning("nothing can react at t=%.3f", t)
            break
        t += rng.exponential(1 / total)
        reactions[np.searchsorted(np.cumsum(a), rng.random() * total)].fire(state)
        times.append(t)
        history.append(list(state.values()))
    log.debug("%d events", len(times))
    mean = np.average(np.array(history)[:-1], axis=0, weights=np.diff(times))
    return dict(zip(state, mean)), [r.fired for r in reactions]  # noqa: B905


def inputs(n):
    network = [
        ("G -> G + M", 2.0),
        ("M -> M + P", 5.0),
        ("2P -> D", 0.01),
        ("D -> 2P", 0.5),
        ("M -> ", 0.3),
        ("P -> ", 0.4),
    ]
    return network, {"G": 1, "M": 0, "P": 0, "D": 0}, float(n)


SMALL, LARGE = 10, 700
