# Each target installs its dependencies into .venv.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON := python$(PYTHON_VERSION)
VENV_BIN := $(CURDIR)/.venv/bin
export PATH := $(VENV_BIN):$(PATH)

CPP_SOURCES := $(shell find cuda plugin -name '*.h' -o -name '*.cpp')
ALL_CPP_FILES := $(CPP_SOURCES) $(wildcard tests/*/*.cpp tests/*/*.h)
BUILD_FILES := CMakeLists.txt setup.py pyproject.toml $(wildcard cmake/*) \
	$(shell find plugin -name CMakeLists.txt)

CONDA ?= $(firstword $(shell which micromamba mamba conda))
REQUIRE_CONDA = $(if $(CONDA),,$(error this target needs micromamba, mamba or conda))

.PHONY: build check-python lock demo ops test test-conda test-wheel lint format wheel clean

build: .venv/built

check-python:
	@$(PYTHON) --version 2>&1 | grep -qF 'Python $(PYTHON_VERSION).' || { \
		echo "openmm-doob needs Python $(PYTHON_VERSION), the newest that OpenMM has a build for," \
			"but '$(PYTHON)' is missing or is another version. Install it (for example with" \
			"'uv python install $(PYTHON_VERSION)'), or run 'make PYTHON=/path/to/python$(PYTHON_VERSION)'." >&2; \
		exit 1; }

.venv/installed: requirements.txt .python-version | check-python
	$(PYTHON) -m venv --clear .venv
	$(VENV_BIN)/pip install --quiet --no-deps -r requirements.txt
	touch $@

# Resolves the latest release of every library into requirements.txt.
lock: check-python
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install --quiet uv
	build/lock/bin/uv pip compile --quiet --upgrade --python build/lock/bin/python \
		--extra cuda13 --extra dask --group dev --no-annotate --custom-compile-command 'make lock' \
		--output-file requirements.txt pyproject.toml

.venv/built: .venv/installed $(CPP_SOURCES) $(BUILD_FILES)
	OPENMM_DOOB_BUILD_DIR=$(CURDIR)/build/cmake \
		$(VENV_BIN)/pip install --quiet --no-build-isolation --no-deps --editable .
	touch $@

demo: build
	$(VENV_BIN)/doob demo --overwrite

# Each pytest worker has one core, so additional OpenMP threads in torch would only busy-wait.
test: build
	OMP_NUM_THREADS=1 $(VENV_BIN)/pytest --numprocesses 2 --dist loadfile $(TESTS)

# conda-forge provides openmm-torch, and its OpenMM package includes the CUDA platform and NVRTC.
CONDA_ENV := $(CURDIR)/build/conda
CONDA_TESTS ?= tests/integrator/test_torch_force.py tests/integrator/test_cuda_platform.py \
	tests/storage/test_torchscript.py

$(CONDA_ENV)/created: environment.yml
	$(REQUIRE_CONDA)
	rm -rf $(CONDA_ENV)
	$(CONDA) env create --quiet --yes --prefix $(CONDA_ENV) --file environment.yml
	touch $@

test-conda: export PATH := $(CONDA_ENV)/bin:$(PATH)
test-conda: $(CONDA_ENV)/created
	OPENMM_DOOB_BUILD_DIR=$(CURDIR)/build/conda-cmake \
		$(CONDA_ENV)/bin/pip install --quiet --no-build-isolation --no-deps .
	$(CONDA_ENV)/bin/pytest --require openmmtorch,torchscript,nvrtc $(CONDA_TESTS)

# OpenPathSampling requires NumPy 1 and Python 3.12 or earlier, so it has a separate environment.
ops: build/ops/installed

build/ops/installed:
	$(REQUIRE_CONDA)
	rm -rf build/ops
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/build/ops --channel conda-forge python=3.12 pip
	build/ops/bin/pip install --quiet openpathsampling six $(shell grep '^openmm==' requirements.txt)
	touch $@

lint: .venv/installed
	$(VENV_BIN)/ruff check .
	$(VENV_BIN)/ruff format --check .
	$(VENV_BIN)/clang-format --dry-run --Werror $(ALL_CPP_FILES)
	$(VENV_BIN)/mypy
	PYTHONPATH=python $(VENV_BIN)/lint-imports --no-cache --no-logo

format: .venv/installed
	$(VENV_BIN)/ruff format .
	$(VENV_BIN)/ruff check --fix .
	$(VENV_BIN)/clang-format -i $(ALL_CPP_FILES)

wheel: .venv/installed
	rm -rf dist
	$(VENV_BIN)/python -m build

# Tests the wheel in a clean environment, with the latest dependencies instead of the locked ones.
test-wheel: wheel
	$(PYTHON) -m venv --clear build/wheel
	build/wheel/bin/pip install --quiet dist/*.whl
	.ci/check-demo build/wheel/bin

clean:
	rm -rf .venv build dist python/*.egg-info python/openmmdoob/*.so python/openmmdoob/_build.py
