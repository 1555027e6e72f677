"""Other libraries' arrays on a CUDA device, and `DeviceArray` as one of theirs."""

import gc
import weakref
from contextlib import nullcontext, redirect_stdout
from types import SimpleNamespace

import numpy as np
import pytest

import tilery
from benchmarks.case import rand
from tests.gpu.devices import IS_REAL, counted, python_calls, to_device
from tests.gpu.producers import (
    Exchanged,
    Frozen,
    Interfaced,
    OldInterfaced,
    Tensor,
    call,
    side_stream,
    using,
)
from tilery.tools.checking.check import call_of

pytestmark = pytest.mark.only_on("cuda")
A = rand(12, 20)


@tilery.njit
def update(out, a, scale=2.0):
    out += a * scale
    fresh = out + 1
    return fresh, out, fresh, a[1:]


@tilery.njit
def doubled(a):
    return a * 2


@pytest.mark.parametrize("stream", [nullcontext, side_stream])
@pytest.mark.parametrize("kind", [Interfaced, Tensor, Exchanged])
def test_arrays_are_used_in_place_in_their_streams_order(kind, stream):
    for _ in range(3):  # Later calls take the native way.
        with stream(), counted() as counts:
            out, a = kind.of(A), kind.of(A[::-1])
            fresh, same, again, rows = update(out, a)
            assert np.array_equal(out.get(), A + A[::-1] * 2)
            assert np.array_equal(fresh.get(), A + A[::-1] * 2 + 1)
        assert type(fresh) is type(rows) is kind and same is out and again is fresh
        assert rows.address == a.address + A.strides[0]
        assert counts["dispatches"] and not counts["bytes in"] + counts["bytes out"]


def test_with_no_stream_to_go_by_the_host_waits():
    with side_stream():
        out = OldInterfaced.of(A)
        fresh, *_ = update(out, Frozen.of(A).view(lambda x: x))
        assert np.array_equal(out.get(), A + A * 2) and type(fresh) is Frozen
        assert type(doubled(out)) is tilery.DeviceArray


@pytest.mark.parametrize("kind", [Interfaced, Tensor, Exchanged])
def test_strides_and_odd_shapes(kind):
    changes = [lambda x: x[::-2, 1::3], lambda x: x[:0], lambda x: np.broadcast_to(x[0], (3, 20))]
    for change in changes * 2:
        result = doubled(kind.of(A).view(change))
        assert type(result) is kind and np.array_equal(result.get(), change(A) * 2)


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
def test_views_that_overlap_give_pythons_result():
    @tilery.njit
    def carry(target, source):
        for i in range(len(target)):
            target[i] += source[i]
        return target is source

    resident = to_device(np.ones(300))
    whole, expected = Interfaced.from_dlpack(resident), np.ones(300)
    for first, second in [(np.s_[1:], np.s_[:-1]), (np.s_[:150], np.s_[150:])] * 2:
        views = whole.view(lambda x, s=first: x[s]), whole.view(lambda x, s=second: x[s])
        assert not carry(*views) | carry.py_func(expected[first], expected[second])
    assert carry(whole, whole) and not carry(resident, whole)
    assert np.array_equal(resident, expected * 4)


@pytest.mark.parametrize("decorate", [tilery.njit, tilery.jit])
def test_what_must_not_be_written_or_passed_is_refused(decorate):
    kernel, frozen, tensor = decorate(update.py_func), Frozen.of(A), Tensor.of(A)
    with pytest.raises(ValueError, match="read-only"):
        kernel(frozen, tensor)
    assert np.array_equal(frozen.get(), A)
    tensor.requires_grad = True
    with pytest.raises(ValueError, match=r"requires gradients.*detach"):
        kernel(tensor, frozen)
    with pytest.raises(tilery.DeviceError, match="on cuda cannot be passed to a kernel for vulkan"):
        decorate(update.py_func, target="vulkan")(frozen, frozen)


def test_each_array_is_served_on_its_own_device():
    if IS_REAL and call("cuDeviceGetCount") < 2:
        pytest.skip("it takes two GPUs")
    for kind in Interfaced, Tensor, Exchanged:
        arrays = []
        for device in 0, 1, 1, 0, 1:
            with using(device=device):
                arrays.append(kind.of(A))
                assert np.array_equal(doubled(arrays[-1]).get(), A * 2)
        with pytest.raises(tilery.DeviceError, match=r"different devices.* cuda:0 and .* cuda:1"):
            update(*arrays[:2])


@pytest.mark.parametrize("stream", [nullcontext, side_stream])
@pytest.mark.parametrize("kind", [Interfaced, Exchanged])
def test_a_call_in_any_stream_is_native_and_reuses_its_blocks(kind, stream):
    with stream():
        a = kind.of(A)
        for _ in range(4):
            a = doubled(a)
        with python_calls() as names:
            for _ in range(50):
                a = doubled(a)
        assert not {"_call_slowly", "conclude", "place"} & set(names)
        assert type(a) is kind and np.array_equal(a.get(), A * 2.0**54)


def test_native_code_refuses_a_tensor_that_needs_gradients():
    tensor = doubled(doubled(Exchanged.of(A)))
    tensor.requires_grad = True
    with pytest.raises(ValueError, match="requires gradients"):
        doubled(tensor)


def test_what_an_immutable_kind_cannot_hold_is_copied_on_the_device():
    @tilery.njit
    def views(a):
        fresh = a * 2
        return (
            a[1:],
            a.T + 1,
            fresh.ravel()[1:],
            fresh[::-1, ::3],
            (a > 0.5)[:, 1],
            (a * 1j).T,
            a[:0],
        )

    a = Frozen.of(A)
    with counted() as counts:
        results = views(a)
    assert not counts["bytes in"] + counts["bytes out"]
    for found, expected in zip(results, views.py_func(A), strict=True):
        assert type(found) is Frozen and np.array_equal(found.get(), expected)


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
@pytest.mark.parametrize("way", ["compiled", "undone", "interpreted"])
def test_code_on_the_cpu_keeps_what_other_streams_write_between_its_elements(way):
    def f(a, k):
        a += 1
        for i in range(1, len(a)):
            a[i] += a[i - 1]
        print(a[:1])
        a[0] = k * k % 7

    def meddle(text):
        for place in whole.address + 8, whole.address + 8 * 501:
            call("cuMemsetD8Async", place, 0, 8, other)
        call("cuStreamSynchronize", other)

    whole, expected, k = Interfaced.of(np.ones(600)), np.ones(600), 3 << 40 * (way == "undone")
    other = call("cuStreamCreate", 1)
    f(expected[::2], k)
    expected[[1, 501]] = 0
    kernel = tilery.jit(f, target="cuda")
    with redirect_stdout(SimpleNamespace(write=meddle)):
        (kernel._interpret if way == "interpreted" else kernel)(whole.view(lambda x: x[::2]), k)
    assert np.array_equal(whole.get(), expected)


def test_a_view_keeps_its_argument_alive():
    a = Interfaced.of(A)
    is_alive, rows = weakref.ref(a), update(Interfaced.of(A), a)[-1]
    del a
    assert is_alive()
    del rows
    assert not is_alive()


def test_a_block_that_another_stream_reads_is_not_reused_before_that():
    a, copy = to_device(A), Tensor.of(A * 0)
    call("cuCtxSynchronize")
    with side_stream():
        result = Tensor.from_dlpack(doubled(a))
        stream = Interfaced.of(A).__cuda_array_interface__["stream"]
        call("cuMemcpyDtoDAsync", copy.address, result.address, A.nbytes, stream)
        del result
        gc.collect()
        assert np.array_equal(doubled(doubled(a)), A * 4) and np.array_equal(copy.get(), A * 2)


def test_ufuncs_and_split_functions_take_them_too():
    @tilery.vectorize
    def mix(x, y):
        return x * 2 + y

    def split(a, b):
        a += 1
        return a, a[1:], eval("b") * 2

    for kind in Interfaced, Interfaced, Tensor:
        a, out = kind.of(A), kind.of(A)
        assert mix(a, 1.0, out=out) is out and np.array_equal(
            mix(out, a).get(), (A * 2 + 1) * 2 + A
        )
        same, rows, fresh = tilery.jit(split)(a, out)
        assert same is a and rows.address == a.address + A.strides[0] and type(fresh) is kind
        assert np.array_equal(a.get(), A + 1) and np.array_equal(fresh.get(), (A * 2 + 1) * 2)


def test_a_split_functions_loops_run_on_the_device_of_the_callers_own_arrays():
    class Indexed(Interfaced):
        def __getitem__(self, index):
            raise AssertionError("the interpreter fetches an element")

    @tilery.jit
    def f(a, n):
        kind = eval("type(a)")
        for i in range(n):
            a[i] = a[i] * 2
        return kind

    a = Indexed.of(np.ones(300))
    with counted() as counts:
        assert all(f(a, 300) is Indexed for _ in range(30))
    assert counts["dispatches"] == 30 and np.all(a.get() == 2.0**30)


def test_check_tries_the_devices_code_though_this_process_uses_the_driver():
    a = Tensor.of(A)
    assert call_of(update, (a, a), {}, 1).kernel.options.target.name == "cuda"
    assert tilery.check(tilery.njit(lambda x: x * 2), a).detail == "bit for bit"


def test_a_device_array_follows_both_protocols():
    array = to_device(A.T)
    interface = array.__cuda_array_interface__
    assert (interface["shape"], interface["strides"]) == (A.T.shape, A.T.strides)
    with side_stream():
        assert np.array_equal(Tensor.from_dlpack(doubled(array)).get(), A.T * 2)
    assert Tensor.from_dlpack(array).address == interface["data"][0]
    assert '"dltensor"' in repr(array.__dlpack__())
    assert np.array_equal(np.from_dlpack(array, device="cpu"), A.T)
    with pytest.raises(ValueError, match="stream"):
        array.__dlpack__(stream=0)
    assert np.array_equal(tilery.to_device(Tensor.of(A)), A)
