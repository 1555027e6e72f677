"""The schedules read their limits from the target, which reads them from its device."""

import math
from dataclasses import replace

import numpy as np
import pytest

import tilery
from benchmarks.case import ints, rand
from tests.gpu.devices import current, gpu, to_device
from tests.support.oracle import assert_equal, assert_same, lowered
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
    "narrow": GpuLimits(workgroup_size=8, shared_bytes=800, shared_bool_bytes=4, private_bytes=16),
    "wide": replace(VULKAN.limits, workgroup_size=256, shared_bytes=32 << 10, subgroup_bits=2),
}


@pytest.fixture(params=LIMITS)
def limited(request, monkeypatch):
    made = replace(VULKAN, name=request.param, limits=LIMITS[request.param], is_fitted=True)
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


def doubled(a):
    return a * 2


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
    assert_same(function, *args, target=limited.name, small_tiles=function is product)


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

    _, shared = max(dispatches(f, *[rand(9, 9) > 0.5] * 5, target=VULKAN))
    assert shared == 2 * (68 + 132) * 2 * 4 * 4  # Eight steps at a time would take 25,600 bytes.


def test_a_grid_is_proposed_as_data():
    _, remarks = lowered(product, *[rand(9, 9)] * 3, target="vulkan")
    chosen = [text_of(x.detail.schedule) for x in remarks if x.topic is Topic.DIRECTIVES]
    tile = "workgroup_tile(row=i, column=j, invocations=(8, 16), registers=(8, 4), steps=4)"
    assert any(text.endswith(tile) for text in chosen)


@pytest.mark.only_on("cuda", "vulkan")
def test_a_kernel_is_compiled_and_cached_for_the_limits_of_its_device(target, monkeypatch):
    def sizes(workgroup_size, use):
        def device_limits(self):
            if not workgroup_size:
                raise tilery.DeviceError("there is no device")
            return replace(own, workgroup_size=workgroup_size)

        def emit_shader(self, dispatch, **keywords):
            emitted.add(dispatch.size)
            return emit(self, dispatch, **keywords)

        monkeypatch.setattr(kind, "device_limits", device_limits)
        monkeypatch.setattr(kind, "emit_shader", emit_shader)
        emitted = set()
        use(gpu(doubled, cache=True))
        return emitted

    def call(kernel):
        assert_equal(kernel(a), a * 2)

    own, a, kind = current().fitted().limits, rand(999), type(current())
    emit, least = kind.emit_shader, current().limits
    assert own.workgroup_size == 256 and own.subgroup_bits > 1 and own != least
    assert [sizes(size, call) for size in (64, 32, 64)] == [{64}, {32}, set()]
    assert sizes(None, lambda x: x.explain(a).detail("shader")) == {least.workgroup_size}


def test_an_array_stays_with_the_device_of_its_target(limited):
    with pytest.raises(tilery.DeviceError, match="cannot be passed to a kernel for"):
        tilery.njit(reductions, target=limited.name)(to_device(ints(9, 9, 9)))
