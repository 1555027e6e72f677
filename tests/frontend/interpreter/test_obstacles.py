import io
import os
import pickle
import re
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


def obstacles(function, *args):
    with pytest.raises(tilery.CompileError) as caught:
        tilery.njit(function)(*args)
    return [error.message for error in (caught.value, *caught.value.others)]


def simulate(data, steps):
    for _ in range(steps):
        data[0] += os.getpid()


def reads_then_simulates(file, pattern, steps):
    rows = [float(line) for line in file if pattern.match(line)]
    simulate(rows, steps)
    time.sleep(rows[0])


def test_arguments_are_listed_with_the_obstacles_of_the_functions_that_get_them():
    assert obstacles(reads_then_simulates, io.StringIO(), re.compile("a"), 2) == [
        "argument 'file' is of type StringIO",
        "argument 'pattern' is of type Pattern",
        "os.getpid() cannot be compiled",
        "time.sleep() cannot be compiled",
    ]


class Box:
    pass


def ask(n):
    if n:
        return input()
    os.getcwd()


def depends_on_what_is_left_out(n):
    rows, box = [], Box()
    rows.append(eval("1"))
    box.size = os.getppid()
    first = rows[0]
    size = box.size + ask(n)
    return first, size, os.getuid()


def test_a_missing_item_field_or_result_hides_no_later_obstacle():
    names = ["eval", "os.getppid", "input", "os.getcwd", "os.getuid"]
    assert obstacles(depends_on_what_is_left_out, 1) == [f"{x}() cannot be compiled" for x in names]


def splits(text):
    return re.split(",", text)


def test_a_library_s_insides_are_one_obstacle():
    assert obstacles(splits, "a,b") == ["re.split() is a library's, and cannot be compiled"]
