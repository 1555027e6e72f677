# Every target sets up what it needs in $(VENV). It takes Python 3.11 or later, and no compiler.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2
PROGRAMS ?= 1000
KERNELS ?= 1000
SEED ?= 0
TARGET ?= cpu
NEWEST_PYTHON ?= 3.15
BIN := $(VENV)/bin
NEWEST := $(abspath $(VENV))/python$(NEWEST_PYTHON)
LIBRARIES := $(abspath $(VENV))/libraries
# The quick tests of what differs between Pythons: syntax trees, code objects and the C API.
QUICK_TESTS := tests/fallback/test_splitting.py tests/fallback/test_exceptions.py \
	tests/syntax/test_source.py tests/frontend/test_language_page.py tests/runtime/test_calls.py \
	tests/frontend/test_versions.py tests/abi/models
# These install the package, drive other programs, or compile many generated ones.
LONG_TESTS := tests/test_install.py tests/fuzz tests/schedule/test_generated_nests.py \
	tests/passes/test_random_programs.py tests/passes/scalar/test_simplify_random.py \
	tests/fallback/test_random_functions.py tests/passes/vector/test_random_loops.py \
	tests/frontend/library/arrays/test_random_programs.py tests/dask/test_random_stencils.py \
	tests/benchmarks tests/reduce/kernel tests/reduce/spirv/test_shaders.py tests/tools/gdb \
	tests/gpu
# The tests of what differs between NumPys.
ARRAY_TESTS := tests/frontend/library
OLDEST_NUMPY := $(shell sed -n 's/.*"numpy>=\([0-9.]*\)".*/\1/p' pyproject.toml)
OLDEST := $(abspath $(VENV))/numpy$(OLDEST_NUMPY)

.PHONY: demo lavapipe test test-long test-oldest test-newest test-gpu lint
.PHONY: bench bench-peers bench-growth bench-gpu fuzz fuzz-programs fuzz-numba fuzz-cpython clean
.PHONY: libraries test-library

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

# A Vulkan driver in software and the validation layer, for tests/gpu. This takes micromamba.
lavapipe: $(VENV)/vulkan/.installed

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n $(JOBS) --dist worksteal $(addprefix --ignore=,$(LONG_TESTS))

test-long: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n $(JOBS) --dist worksteal $(LONG_TESTS)

test-oldest: $(VENV)/.installed-dev $(OLDEST)/.installed
	PYTHONPATH=$(OLDEST) $(BIN)/python -m pytest -n $(JOBS) --dist worksteal $(ARRAY_TESTS)

# The newest Python brings the newest NumPy.
test-newest: $(NEWEST)/.installed
	$(NEWEST)/bin/python -m pytest -n $(JOBS) --dist worksteal $(QUICK_TESTS) $(ARRAY_TESTS)

# CuPy, PyTorch and JAX take some gigabytes, so they are installed only beside NVIDIA's driver.
GPU_PEERS := $(if $(shell command -v nvidia-smi),$(VENV)/.installed-gpu-peers)

# The tests of the GPU targets, on the machine's own drivers in place of lavapipe and the double.
test-gpu: $(VENV)/.installed-dev $(GPU_PEERS)
	REAL_GPU=1 $(BIN)/python -m pytest -n $(JOBS) --dist worksteal tests/gpu

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy src
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks --chart docs/user/speed.svg
	$(BIN)/python -m benchmarks.programs

# This takes a C++ compiler, and Debian's clang-19, libpolly-19-dev and libomp-19-dev.
bench-peers: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks --suites loops --engines tilery polly numba-fast
	$(BIN)/python -m benchmarks --suites arrays --engines tilery numpy numba-fast pythran

bench-growth: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.growth

bench-gpu: $(VENV)/.installed-bench $(VENV)/.installed-cuda $(VENV)/.installed-gpu $(GPU_PEERS)
	$(BIN)/python -m benchmarks.gpu

# Published libraries on Numba and on tilery.numba. They get an environment of their own.
libraries: $(LIBRARIES)/.installed
	$(LIBRARIES)/bin/python -m benchmarks.libraries --work $(LIBRARIES)/work

test-library: $(LIBRARIES)/.installed
	$(LIBRARIES)/bin/python -m benchmarks.libraries --work $(LIBRARIES)/work --only resampy --skip race

# Without REAL_GPU=1, TARGET=cuda runs on the tests' double of the driver, which takes clang-19.
ON_DOUBLE = $(and $(filter cuda,$(TARGET)),$(if $(REAL_GPU),,yes))
fuzz: $(VENV)/.installed$(if $(filter cpu,$(TARGET)),,-dev)
	$(if $(ON_DOUBLE),LD_LIBRARY_PATH=$$($(BIN)/python -m tests.gpu.cuda_double)) \
	$(BIN)/python -m fuzz.kernels --first $(SEED) --count $(KERNELS) --target $(TARGET)

fuzz-programs: $(VENV)/.installed
	$(BIN)/python -m fuzz.programs --first $(SEED) --count $(PROGRAMS)

fuzz-numba: $(VENV)/.installed
	$(BIN)/python -m fuzz.numba --first $(SEED) --count $(KERNELS)

# This takes a Python that has its `test` package.
fuzz-cpython: $(VENV)/.installed
	$(BIN)/python -m fuzz.cpython

clean:
	rm -rf $(VENV) build dist

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@

$(LIBRARIES)/.installed: pyproject.toml | $(VENV)/.installed
	$(PYTHON) -m venv $(LIBRARIES)
	$(LIBRARIES)/bin/python -m pip install --quiet --disable-pip-version-check --editable . \
		'numba==0.68.*'
	touch $@

$(OLDEST)/.installed: | $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --only-binary :all: \
		--target $(OLDEST) numpy==$(OLDEST_NUMPY)
	touch $@

# The newest Python for which NumPy, islpy and llvmlite have wheels. This takes micromamba.
$(NEWEST)/.installed: pyproject.toml | $(VENV)/.installed
	micromamba create --quiet --yes --prefix $(NEWEST) --channel conda-forge \
		python=$(NEWEST_PYTHON) pip
	$(NEWEST)/bin/python -m pip install --quiet --disable-pip-version-check --only-binary :all: \
		--editable . hypothesis pytest pytest-timeout pytest-xdist scipy
	touch $@

$(VENV)/vulkan/.installed: | $(VENV)/.installed
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge \
		'mesa-lavapipe>=26' vulkan-validation-layers libvulkan-loader
	touch $@
