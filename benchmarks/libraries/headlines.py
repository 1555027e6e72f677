"""Two or three of the calls for which each library is best known, on data of a usual size.

`python -m benchmarks.libraries.headlines NAME` prints the names of a library's calls, once they are
compiled. Then it reads a name from each line of its input, and prints that call's seconds.
"""

import json
import sys
import time
from contextlib import redirect_stdout

import numpy as np

SECONDS = 0.2  # A call is repeated for so long, and its best time counts.


def resampy(rng):
    import resampy

    mono, stereo = rng.standard_normal(22_050), rng.standard_normal((2, 22_050), np.float32)
    times = np.linspace(0, 0.9, 10_000) ** 2
    return {
        "resample": lambda: resampy.resample(mono, 22_050, 16_000),
        "resample, stereo": lambda: resampy.resample(stereo, 22_050, 44_100, filter="kaiser_fast"),
        "resample_nu": lambda: resampy.resample_nu(mono, 22_050, times),
    }


def librosa(rng):
    from librosa import sequence

    costs, likelihoods = rng.random((500, 600)), rng.random((50, 2000))
    transitions, similar = sequence.transition_loop(50, 0.9), 1.0 * (rng.random((300, 300)) < 0.1)
    return {
        "dtw": lambda: sequence.dtw(C=costs),
        "viterbi": lambda: sequence.viterbi(likelihoods, transitions),
        "rqa": lambda: sequence.rqa(similar),
    }


def quantecon(rng):
    import quantecon

    chain, wealth = quantecon.MarkovChain(rng.dirichlet(np.ones(50), 50)), rng.random(1500)
    problem = quantecon.markov.random_discrete_dp(200, 20, 0.95, k=10, random_state=0)
    return {
        "MarkovChain.simulate": lambda: chain.simulate(100_000, init=0, random_state=1),
        "gini_coefficient": lambda: quantecon.gini_coefficient(wealth),
        "DiscreteDP.solve": problem.solve,
    }


def stumpy(rng):
    import stumpy

    walk = rng.standard_normal(4000).cumsum()
    return {"stump": lambda: stumpy.stump(walk, 50), "aamp": lambda: stumpy.aamp(walk, 50)}


def numbagg(rng):
    import numbagg

    values, labels = rng.random((200, 5000)), rng.integers(0, 12, 5000)
    values[values < 0.1] = np.nan
    return {
        "move_mean": lambda: numbagg.move_mean(values, window=20, min_count=1),
        "group_nansum": lambda: numbagg.group_nansum(values, labels, axis=-1),
        "nanstd": lambda: numbagg.nanstd(values, axis=-1),
    }


def pynndescent(rng):
    from pynndescent import NNDescent

    points, queries = (rng.standard_normal((n, 32), np.float32) for n in (3000, 500))
    index = NNDescent(points, n_neighbors=15, random_state=0)
    return {
        "NNDescent": lambda: NNDescent(points, n_neighbors=15, random_state=0).neighbor_graph,
        "NNDescent.query": lambda: index.query(queries),
    }


def best_seconds(call):
    times, end = [], time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def serve(library):
    answers = sys.stdout
    with redirect_stdout(sys.stderr):  # A library may print.
        calls = globals()[library](np.random.default_rng(0))
        for call in calls.values():
            call()
        print(json.dumps(list(calls)), file=answers, flush=True)
        for line in sys.stdin:
            print(best_seconds(calls[line.strip()]), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
