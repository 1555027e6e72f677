from collections import deque

import numpy as np
import pytest

from tests.support.oracle import assert_same

STEPS = np.random.default_rng(1).integers(0, 11, 400)


def at_random(steps, maxlen):
    queue, seen = deque(range(4), maxlen), []
    for k, step in enumerate(steps):
        if step < 2:
            queue.append(k)
        elif step < 4:
            queue.appendleft(-k)
        elif step == 4:
            queue.extendleft((k, k + 1))
        elif len(queue) < 3:
            queue += queue
        elif step == 5:
            seen.append(queue.pop() - queue.popleft())
        elif step == 6:
            queue.rotate(k - 200)
        elif step == 7:
            queue.remove(queue[k % len(queue)])
        elif step == 8:
            queue[-2] = queue.count(queue[0]) + queue.index(queue[-1])
        elif step == 9:
            queue.reverse()
        else:
            seen.append(int(k in queue) + (queue == queue.copy()) + (queue < deque([0])))
    return seen, list(queue), list(reversed(queue)), queue.maxlen, np.array(queue)


@pytest.mark.parametrize("maxlen", [0, 5, 1000, -1])
def test_any_sequence_of_changes(maxlen):
    assert_same(at_random, STEPS, maxlen)


def misuses(case):
    queue = deque([(1, 2.0)], maxlen=None if case else 1)
    if case == 0:
        queue.insert(0, (3, 4.0))
    for item in queue:
        if case == 1:
            queue.append(item)
    queue.popleft()
    return queue[0] if case == 2 else queue.pop()


@pytest.mark.parametrize("case", range(4))
def test_misuse_raises_pythons_exception(case):
    assert isinstance(assert_same(misuses, case), IndexError | RuntimeError)
