import numpy as np

import tilery


def tallies(groups, rng):
    steps = np.cumsum(rng.exponential(1.0, 100))
    groups["late"].append(steps[-1])
    return groups


def test_a_report_describes_no_loop_that_the_user_did_not_write():
    text = str(tilery.njit(tallies).explain({"late": [1.0]}, np.random.default_rng(0)))
    assert "rng: Generator" in text and "rng.exponential(1.0, 100) goes through" in text
    assert "->" not in text.replace("-->", "") and "left as written" not in text
