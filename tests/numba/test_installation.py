"""`install()` and `tilery numba`, each in a process of its own."""

import os
import sys
from textwrap import dedent

import pytest

import tilery.numba as nb
from tests.support.scripts import run_command, run_script
from tilery.numba import cuda

WORKERS = """
    import multiprocessing, subprocess, sys

    def engine(_=None):
        import numba
        return numba.__name__

    if __name__ == "__main__":
        PREPARE
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(engine(), *pool.map(engine, [0]), *sys.argv[1:], flush=True)
"""


def test_install_gives_the_very_modules_of_the_package(tmp_path):
    source = """
        import importlib.metadata, importlib.util, pickle
        import tilery.numba as ours
        ours.install()
        ours.install()
        import numba, numba.types.scalars, numba.core.extending, numba.cuda.cudadrv.devices
        from numba.core.types.scalars import Integer
        from numba.extending import overload

        assert numba is ours and numba.types is numba.core.types
        assert Integer is ours.types.Integer is numba.types.scalars.Integer
        assert numba.core.extending.overload is overload
        assert numba.cuda.__spec__.name == "tilery.numba.cuda"
        assert importlib.metadata.version("numba") == numba.__version__
        assert numba.version_info.short == (0, 68)
        assert importlib.util.find_spec("numba.np.ufunc")
        assert not importlib.util.find_spec("numba.pycc")
        assert pickle.loads(pickle.dumps(numba.float32[:])) is numba.float32[:]
        assert numba.config.NUMBA_NUM_THREADS == numba.get_num_threads() == 3
        assert str(tilery.runtime.cache.store.folder()) == "here"
        assert "numba._dispatcher" not in sys.modules and "tilery.frontend" not in sys.modules
    """
    run_script(tmp_path, source, NUMBA_NUM_THREADS=3, NUMBA_CACHE_DIR="here", TILERY_CACHE_DIR="")


def test_install_reaches_spawned_workers(tmp_path):
    source = WORKERS.replace("PREPARE", "import tilery.numba; tilery.numba.install()")
    assert run_script(tmp_path, source).stdout.split() == ["tilery.numba"] * 2


def test_install_raises_after_the_real_numba_is_imported():
    import numba

    with pytest.raises(RuntimeError, match="imported already"):
        nb.install()
    assert sys.modules["numba"] is numba


@pytest.mark.parametrize("how", [["main.py"], ["-m", "main"]])
def test_the_command_reaches_children_and_keeps_the_users_path(tmp_path, how):
    child = "subprocess.run([sys.executable, '-c', 'import main; print(main.engine(), MINE)'])"
    (tmp_path / "main.py").write_text(dedent(WORKERS).replace("PREPARE", child) + "        exit(7)")
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("import builtins; builtins.MINE = 1")
    path = os.pathsep.join(filter(None, ("own", os.environ.get("PYTHONPATH"))))
    command = sys.executable, "-m", "tilery", "numba", *how, "-m", "--", "-h"
    done = run_command(*command, cwd=tmp_path, check=False, PYTHONPATH=path)
    expected = ["tilery.numba", "1", "tilery.numba", "tilery.numba", "-m", "--", "-h"]
    assert (done.stdout.split(), done.returncode) == (expected, 7), done.stderr


def test_a_missing_name_says_so():
    with pytest.raises(AttributeError, match=r"has no numba\.core\.ir_utils"):
        nb.core.ir_utils  # noqa: B018
    with pytest.raises(ImportError, match="pycc"):
        from tilery.numba import pycc  # noqa: F401


def test_cuda_kernels_can_be_defined_but_not_launched():
    kernel = cuda.jit("void(f8[:])", fastmath=True)(lambda a: cuda.atomic.add(a, 0, 1))
    assert not cuda.is_available()
    for use in (lambda: kernel[1, 1], lambda: cuda.to_device([]), lambda: cuda.gpus.current):
        with pytest.raises(cuda.CudaSupportError, match="not available"):
            use()


def test_a_data_model_can_be_declared_but_not_used():
    from tilery.numba import extending

    class Interval:
        low = 1.0

    class IntervalType(nb.types.Type):
        pass

    extending.typeof_impl.register(Interval)(lambda value, context: IntervalType("Interval"))
    extending.register_model(IntervalType)(type("Model", (extending.models.StructModel,), {}))
    extending.make_attribute_wrapper(IntervalType, "low", "low")
    extending.unbox(IntervalType)(print)
    extending.lower_builtin(Interval, nb.types.Float)(print)
    with pytest.raises(nb.UnsupportedError, match="data model of Interval"):
        nb.njit(lambda x: x.low)(Interval())
    with pytest.raises(nb.TypingError, match="lower_builtin"):
        nb.njit(lambda x: Interval(x))(1.0)
