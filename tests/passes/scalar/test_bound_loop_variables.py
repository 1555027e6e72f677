import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_same, lowered
from tilery.analysis.effects import effects
from tilery.analysis.strides import walks_memory
from tilery.ir.statements import For, While
from tilery.ir.visit import statements

A = np.random.default_rng(0).random(40)


def inner_loops(function, *args):
    code = statements(lowered(function, *args)[0].functions[0].body)
    return [x for x in code if isinstance(x, While) and not effects(x.body).has_loop]


def test_a_shell_sort_and_a_binary_search_need_no_checks():
    def f(a, key):
        gap = len(a) // 2
        while gap > 0:
            for i in range(gap, len(a)):
                item, j = a[i], i
                while j >= gap and a[j - gap] > item:
                    a[j] = a[j - gap]
                    j -= gap
                a[j] = item
            gap //= 2
        low, high = 0, len(a)
        while low < high:
            middle = (low + high) // 2
            if a[middle] < key:
                low = middle + 1
            else:
                high = middle
        return low

    assert_same(f, A, 0.5)
    loops = inner_loops(f, A, 0.5)
    assert not any(effects(loop).checks for loop in loops)
    assert loops[0].walks_memory


@pytest.mark.parametrize(
    "step",
    [
        "j -= gap",
        "j = j - 1 if a[j] < 0.8 else j + 30",
        "j -= 1; j += 30 * (a[j] > 0.8)",
        "j = j - 1 if a[j] < 0.5 else gap * gap * 9",
    ],
)
def test_a_variable_that_may_turn_is_still_checked_and_polled(step):
    f = define(f"""
        def f(a, gap):
            for i in range(len(a)):
                j = i
                while j >= 0:
                    a[j] += 0.1
                    {step}
    """)
    assert isinstance(assert_same(f, A, -3), IndexError)
    assert not any(loop.walks_memory for loop in inner_loops(f, A, -3))


def test_a_walk_along_a_list_that_grows_is_polled():
    def f(n):
        for _ in range(n):
            queue, head = [n], 0
            while head < len(queue):
                queue.append(queue[head])
                head += 1
            for k in range(n):
                queue.append(queue[k])

    code = statements(lowered(f, 1)[0].functions[0].body)
    _, first, second = (x for x in code if isinstance(x, For | While))
    assert not first.walks_memory
    assert not walks_memory(second)
