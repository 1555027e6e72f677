import pickle
import time

import numpy as np
import pytest

import tilery


def stamp(x):
    now = time.strftime("%H")
    x += np.ma.masked_less(x, 0).count()
    return now


def has_many(a, path):
    total = 0.0
    with open(path) as file:
        for line in file:
            if line:
                break
            total += float(line)
            a[0] = eval("1")
    label = stamp(a)
    print(label.upper(), total)
    for k in range(len(a)):
        a[k] = id(input)
        time.sleep(0)
    return label


def test_one_refusal_lists_every_obstacle_and_none_that_follows_from_another():
    with pytest.raises(tilery.CompileError) as caught:
        tilery.njit(has_many)(np.ones(3), "data.txt")
    error = pickle.loads(pickle.dumps(caught.value))
    lines = [x.loc.line - stamp.__code__.co_firstlineno for x in (error, *error.others)]
    assert lines == [8, 13, 1, 2, 17, 18]
    assert all(word in str(error) for word in ("open", "eval", "strftime", "masked_less", "sleep"))
