import numpy as np
import pytest

from tests.frontend.objects.test_structs import blocks
from tests.support.oracle import assert_same


def settings(x):
    config = dict({"rate": 0.5, "steps": 3}, data=x)
    state = {}
    state["total"] = 0
    for _ in range(config["steps"]):
        state["total"] += config["rate"] * config["data"].sum()
    state.update({"done": True}, count=2)
    del config["rate"]
    both = {**config, "steps": None} | state
    asked = "rate" in config, config.get("rate", 1), state.pop("count"), len(both)
    return asked, [len(key) for key in both], tuple(state.values()), state == dict(state)


def rows(x):
    table = [{"index": i, "value": v} for i, v in enumerate(x)]
    best = max(table, key=lambda row: row["value"])
    return best["index"], best["value"]


def shared_rows(x):
    table = [{"index": i, "value": v} for i, v in enumerate(x)]
    table[1]["value"] = None
    return [row["value"] for row in table]


def order_known_at_run_time(x):
    result = {"first": 1}
    if x[0] > 0:
        result["second"] = 2.5
    result["third"] = None
    result["second"] = 4
    return list(result.values())


def grows_in_its_own_loop(x):
    result = {"first": x}
    for _ in result:
        result["second"] = 2
    return 0


def lacks_a_key(x):
    return {"first": x}["second"]


@pytest.mark.parametrize("function", [settings, rows])
def test_a_record_needs_no_memory(function):
    assert_same(function, np.arange(4.0))
    assert blocks(function, np.arange(4.0)) == 0


@pytest.mark.parametrize(
    "function", [shared_rows, order_known_at_run_time, grows_in_its_own_loop, lacks_a_key]
)
def test_other_uses_agree_with_python(function):
    assert_same(function, np.arange(4.0))
