# Every target does its own set-up. Variables can be set on the command line:
#   PYTHON  the interpreter that environments are made from
#   VENV    the environment; give each interpreter its own
#   ISAS    instruction sets to compile: native, runnable, all, or a list such as "baseline;x86-64-v3"
#   WERROR  ON makes compiler warnings errors
#   ARGS    extra arguments for pytest (test, sanitize) or a benchmark
PYTHON ?= python3
VENV ?= .venv
ISAS ?= native
WERROR ?= OFF
ARGS ?=

SANITIZE :=
BUILD := build/python
CPP_BUILD := build/cpp
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
CPP_FILES = $(shell find src/cpp tests/cpp benchmarks/cpp -name '*.cpp' -o -name '*.h')
CMAKE_OPTIONS = -DPYPREP_ISAS=$(ISAS) -DPYPREP_WERROR=$(WERROR) -DPYPREP_SANITIZE=$(SANITIZE)

export PATH := $(BIN):$(PATH)
# pip and CMake default to different names for one compiler, and ccache would tell them apart.
ifeq ($(origin CXX),default)
CXX := c++
endif
export CXX
# Ninja's default is two more jobs than cores, which only costs memory.
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell getconf _NPROCESSORS_ONLN)

.PHONY: demo test install lint format test-cpp bench bench-cpp sanitize \
        sanitize-python wheel smoke qemu qemu-baseline qemu-aarch64 clean
.NOTPARALLEL:

demo: install $(VENV)/.group-examples
	for example in examples/wine.py $(filter-out examples/wine.py,$(wildcard examples/*.py)); do \
	  MPLBACKEND=Agg $(BIN)/python $$example || exit; \
	done

test: install $(VENV)/.group-test
	$(BIN)/python -m pytest $(ARGS)
	$(BIN)/python tests/upstream/run_sklearn_tests.py

# Environments

$(VENV)/.ready:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Set PYTHON to Python 3.14 or later.")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) install 'pip>=25.1'
	touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.ready
	$(PIP) install --group $*
	touch $@

# An editable install. It always runs, and compiles only what has changed.
install: $(VENV)/.group-build
	@echo "Building pyprep; the first time takes a few minutes."
	$(PIP) install --no-build-isolation --editable '.$(EXTRAS)' -Cbuild-dir=$(BUILD) \
	  $(if $(SANITIZE),-Cinstall.strip=false) $(CMAKE_OPTIONS:-D%='-Ccmake.define.%')

clean:
	rm -rf build dist

# Style

lint: $(VENV)/.group-lint install $(VENV)/.group-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)

format: $(VENV)/.group-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(CPP_FILES)

# The core without Python. Needs GoogleTest (libgtest-dev) or Google Benchmark (libbenchmark-dev).

# $(call build_cpp,folder,options)
build_cpp = $(BIN)/cmake -S . -B $(1) -G Ninja --log-level=WARNING -DPYPREP_PYTHON=OFF \
  -DCMAKE_PREFIX_PATH="$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')" \
  $(CMAKE_OPTIONS:%='%') $(2) && $(BIN)/cmake --build $(1)

test-cpp: $(VENV)/.group-build
	$(call build_cpp,$(CPP_BUILD),-DPYPREP_TESTS=ON $(TOOLCHAIN))
	$(BIN)/ctest --test-dir $(CPP_BUILD) --output-on-failure --no-tests=error

bench-cpp: $(VENV)/.group-build
	$(call build_cpp,build/bench-cpp,-DPYPREP_BENCHMARKS=ON)
	build/bench-cpp/benchmarks/cpp/kernels $(ARGS)

# The peers get an environment of their own.
bench:
	$(MAKE) install VENV=build/bench-venv BUILD=build/bench EXTRAS='[bench]'
	build/bench-venv/bin/python -m benchmarks $(ARGS)

# Sanitizers (Linux, GCC)

sanitize:
	$(MAKE) test-cpp SANITIZE=thread CPP_BUILD=build/tsan
	$(MAKE) sanitize-python SANITIZE=address,undefined VENV=build/asan-venv BUILD=build/asan

# Python is not linked to either library, and ASan must see the C++ one to intercept exceptions.
# The interpreter frees little at exit, so leak reports would all be its own.
sanitize-python: install $(VENV)/.group-test
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	$(BIN)/python -m pytest --capture=sys -m 'not no_asan' $(ARGS)

# Distributions (Linux). The wheel is built from the sdist.

wheel: $(VENV)/.group-wheel
	rm -rf dist
	$(BIN)/python -m build -Cbuild-dir=build/wheel -Ccmake.define.PYPREP_WERROR=$(WERROR)
	$(BIN)/auditwheel repair --wheel-dir dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl

SMOKE = PYTHON=$(BIN)/python SKBUILD_BUILD_DIR=build/wheel \
  CMAKE_ARGS='$(CMAKE_OPTIONS)' tests/distribution/smoke.sh

# These check what `make wheel` left in dist/. The git URL installs the last commit.
smoke:
	$(SMOKE) dist/*.whl --complete
	$(SMOKE) dist/*.tar.gz
	$(SMOKE) git+file://$(CURDIR)

# Needs qemu-user, g++-aarch64-linux-gnu and GoogleTest's sources (googletest).
qemu: qemu-baseline qemu-aarch64

qemu-baseline:
	EMULATOR='qemu-x86_64 -cpu Nehalem' $(SMOKE) dist/*.whl --isa baseline

qemu-aarch64:
	$(MAKE) test-cpp CPP_BUILD=build/aarch64 TOOLCHAIN='--toolchain $(CURDIR)/cmake/aarch64.cmake'
