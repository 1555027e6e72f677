from types import SimpleNamespace

import numpy as np
import pytest

import tilery
from tests.gpu.devices import to_device

SETTINGS = SimpleNamespace(weights=np.arange(5000.0) % 7)
TABLES = {"weights": SETTINGS.weights}


def summary(a):
    total = a * SETTINGS.weights
    return {"scaled": a * 3, "total": total}, total


@pytest.mark.parametrize("send", [np.asarray, to_device])
def test_arrays_in_a_returned_dict_come_back(send, target):
    a = np.arange(5000.0)
    found, total = tilery.njit(summary, target=target)(send(a))
    assert np.array_equal(found["scaled"], a * 3)
    assert np.array_equal(found["total"], a * SETTINGS.weights)
    assert np.array_equal(total, found["total"])


def test_a_global_dict_of_arrays_is_refused(target):
    with pytest.raises(tilery.CompileError, match="GPU"):
        tilery.njit(lambda a: a * TABLES["weights"], target=target)(np.ones(5000))
