"""A streaming pipeline of generators: despike, high-pass, then detect events in a sensor trace."""

from collections import deque, namedtuple

import numpy as np

Event = namedtuple("Event", "start length peak")


def median_of_three(samples):
    window = deque(maxlen=3)
    for x in samples:
        window.append(x)
        if len(window) == 3:
            yield sorted(window)[1]


def high_pass(samples, alpha):
    baseline = None
    for x in samples:
        baseline = x if baseline is None else baseline + alpha * (x - baseline)
        yield x - baseline


def events(samples, on, off):
    start, peak = None, 0.0
    for t, x in enumerate(samples):
        if start is None:
            if x > on:
                start, peak = t, x
        elif x < off:
            yield Event(start, t - start, peak)
            start = None
        else:
            peak = max(peak, x)


def function(trace, alpha, threshold):
    stream = high_pass(median_of_three(trace), alpha)
    found = [e for e in events(stream, threshold, threshold / 3) if e.length >= 3]
    starts = np.array([e.start for e in found])
    return starts, np.array([e.peak for e in found]), np.diff(starts).mean()


def inputs(n):
    rng = np.random.default_rng(12)
    pulses = np.convolve(rng.random(n) < 0.004, 5 * np.exp(-np.arange(40) / 8))[:n]
    return pulses + np.sin(np.arange(n) / 3000) + rng.normal(0, 0.3, n), 0.01, 2.0


SMALL, LARGE = 20000, 1800000
