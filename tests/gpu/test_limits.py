"""The schedules read their limits from the target, so a new target needs no edit to them."""

import math
from dataclasses import replace

import numpy as np
import pytest

import tilery
from benchmarks.case import ints, rand
from tests.gpu.devices import to_device
from tests.support.oracle import assert_same, lowered
from tilery.ir.grids import Dispatch, Shared
from tilery.ir.statements import HostCall
from tilery.ir.visit import statements
from tilery.remarks import Topic
from tilery.schedule.directives import text_of
from tilery.targets import TARGETS
from tilery.targets.gpu import GpuLimits
from tilery.targets.vulkan import VULKAN

pytestmark = [
    pytest.mark.filterwarnings("error::tilery.FallbackWarning"),
    pytest.mark.only_on("vulkan"),
]

LIMITS = {
    "narrow": GpuLimits(workgroup_size=8, shared_bytes=600, shared_bool_bytes=4, private_bytes=16),
    "wide": replace(VULKAN.limits, workgroup_size=256, shared_bytes=32 << 10),
}


@pytest.fixture(params=LIMITS)
def limited(request, monkeypatch):
    made = replace(VULKAN, name=request.param, limits=LIMITS[request.param])
    monkeypatch.setitem(TARGETS, made.name, made)
    return made


def dispatches(function, *args, target):
    """The size of each dispatch's workgroups, and the bytes of shared memory that they take."""
    program, _ = lowered(function, *args, target=target.name)
    calls = (x.function for x in statements(program.functions[0].body) if isinstance(x, HostCall))
    return [
        (
            call.size,
            sum(
                math.prod(n.value for n in x.shape) * target.limits.shared_size(x.buffer.type)
                for x in statements(call.shader.body)
                if isinstance(x, Shared)
            ),
        )
        for call in calls
        if isinstance(call, Dispatch)
    ]


def product(a, b, c):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def reductions(a):
    return a.sum(), a.min(axis=1)


def histograms(a, counts):
    for i in range(len(a)):
        own = np.zeros(9, np.int64)
        own[a[i, 0]] = 2
        a[i, 1] = own[a[i, 2]]
    for i in range(len(a)):
        counts[a[i, 1]] += i


@pytest.mark.parametrize(
    ("function", "args", "shares"),
    [
        (product, (rand(131, 19), rand(19, 70), rand(131, 70)), True),
        (reductions, (ints(1000, 9, 300),), True),
        (histograms, (ints(9, 600, 3), np.zeros(9, int)), False),
    ],
    ids=["product", "reductions", "histograms"],
)
def test_each_schedule_keeps_to_the_limits_and_is_right(limited, function, args, shares):
    sizes, shared = zip(*dispatches(function, *args, target=limited), strict=True)
    assert set(sizes) - {1} == {limited.limits.workgroup_size}
    assert shares == (max(shared) > 0) and max(shared) <= limited.limits.shared_bytes
    assert_same(function, *args, target=limited.name)


def test_what_does_not_fit_in_shared_memory_gets_a_plainer_schedule(monkeypatch):
    tiny = replace(VULKAN, name="tiny", limits=replace(VULKAN.limits, shared_bytes=512))
    monkeypatch.setitem(TARGETS, tiny.name, tiny)
    assert dispatches(product, *[rand(9, 9)] * 3, target=tiny) == [(128, 0)]


def test_a_boolean_takes_four_bytes_of_vulkans_shared_memory():
    def f(a, b, c, d, out):
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                for k in range(a.shape[1]):
                    out[i, j] |= a[i, k] & b[k, j] & c[i, k] & d[k, j]

    ((_, shared),) = dispatches(f, *[rand(9, 9) > 0.5] * 5, target=VULKAN)
    assert shared == 4 * 8 * 65 * 4  # Sixteen steps at a time would take 16,640 bytes.


def test_a_grid_is_proposed_as_data():
    _, remarks = lowered(product, *[rand(9, 9)] * 3, target="vulkan")
    chosen = [text_of(x.detail.schedule) for x in remarks if x.topic is Topic.DIRECTIVES]
    tile = "workgroup_tile(row=i, column=j, invocations=(8, 16), registers=(8, 4), steps=8)"
    assert tile in chosen


def test_an_array_stays_with_the_device_of_its_target(limited):
    with pytest.raises(tilery.DeviceError, match="another target"):
        tilery.njit(reductions, target=limited.name)(to_device(ints(9, 9, 9)))
