PYTHON ?= python3
OLDEST_PYTHON ?= python3.11
CUDA ?= cuda
BIN = .venv/bin

.PHONY: demo test test-floors test-jaxmarl lint benchmark gpu

demo: .venv/installed
	$(BIN)/jaxmarl-minimax demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2

# The lowest version of each dependency that pyproject.toml allows.
test-floors: .venv/installed-dev
	$(BIN)/uv venv -q --clear --python $(OLDEST_PYTHON) .venv/floors
	$(BIN)/uv pip install -q --python .venv/floors --resolution lowest-direct -e . -r pyproject.toml --extra dev
	.venv/floors/bin/pytest -q -n 2 tests/kernels tests/solvers tests/learners tests/test_cli.py tests/interop/test_export.py tests/interop/test_to_onnx.py

test-jaxmarl: .venv/installed
	$(BIN)/python -m venv .venv/jaxmarl
	.venv/jaxmarl/bin/pip install -q -e '.[dev,jaxmarl]'
	.venv/jaxmarl/bin/pytest -q -n 2 -m jaxmarl

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/installed-bench
	$(BIN)/python -m scripts.benchmark $(ARGS)

# In one install, so that JAX and its CUDA plugin have the same version.
gpu: .venv/installed
	$(BIN)/pip install -q -e '.[$(CUDA),dev,bench]'
	$(MAKE) test
	$(BIN)/python -m scripts.benchmark --gpu $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
