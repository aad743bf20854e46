# Each target installs what it needs into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests that reach a generated loop, unless those are turned off.
LARGE_TESTS := tests/test_large.py tests/test_threads.py tests/test_layers.py tests/generated \
	tests/jagged tests/on_dask
# The extra that matches the GPU's driver, and what `test-gpu` imports.
CUDA ?= cuda13
GPU_MODULES := cupy, llvmlite, ml_dtypes, pytest, scipy, threadpoolctl, torch, xdist

.PHONY: demo test test-thorough test-oracle test-types test-gpu record lint bench signatures docs

demo: $(VENV)/has-demo
	@echo "== A strictly typed classifier"
	$(BIN)/mypy examples/digits.py
	$(BIN)/python examples/digits.py
	@echo "== A variant with a dtype bug: it runs and is wrong, and mypy says why"
	$(BIN)/python examples/digits_buggy.py
	$(BIN)/mypy examples/digits_buggy.py; test $$? -eq 1
	@echo "== A variant with a shape bug: the same again"
	$(BIN)/python examples/digits_misshapen.py
	$(BIN)/mypy --config-file examples/mypy.ini examples/digits_misshapen.py; test $$? -eq 1

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal

test-thorough: $(VENV)/has-test $(VENV)/has-nvrtc
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal -m "thorough and not gpu"
	TENSORKIT_JIT=0 $(BIN)/python -m pytest -n auto --maxprocesses 8 $(LARGE_TESTS)

test-oracle: $(VENV)/has-test $(VENV)/has-oracle $(VENV)/has-nvrtc
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal tests/oracle

test-types: $(VENV)/has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 8 -m exhaustive tests/static

# A GPU machine may reach no registry, so $(PYTHON) serves as it is if it lacks nothing.
test-gpu: python = $(if $(missing),$(BIN)/python,$(PYTHON))
test-gpu:
	$(eval missing := $(shell $(PYTHON) -c 'import $(GPU_MODULES)' >/dev/null || echo yes))
	$(if $(missing),$(MAKE) $(VENV)/has-test $(VENV)/has-oracle $(VENV)/has-$(CUDA))
	@# Without a GPU the tests would all be skipped, and so pass.
	$(python) -c 'import tensorkit; tensorkit.zeros(1, device="cuda")'
	$(python) -m pytest -n auto --maxprocesses 8 --dist worksteal -m gpu
	$(python) -m benchmarks --device cuda $(ARGS)

record: $(VENV)/has-test $(VENV)/has-oracle
	$(BIN)/python -m tests.oracle.record

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-oracle
	$(BIN)/python -m benchmarks $(ARGS)

signatures: $(VENV)/has-lint
	$(BIN)/python -m tools.signatures

docs: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "tensorkit needs Python 3.11 or later: try make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
