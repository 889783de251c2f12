PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
CUDA ?= cuda
BIN = .venv/bin
PYTEST = -q -n 2 --dist worksteal

.PHONY: demo test test-slow test-newest test-jaxmarl lint docs benchmark gpu

demo: .venv/installed
	$(BIN)/jaxmarl-minimax demo

test: .venv/installed-dev
	$(BIN)/pytest $(PYTEST) -m 'not slow'

test-slow: .venv/installed-dev
	$(BIN)/pytest $(PYTEST) -m slow

test-newest: .venv/installed
	$(NEWEST_PYTHON) -m venv .venv/newest
	.venv/newest/bin/pip install -q -e '.[dev]'
	.venv/newest/bin/pytest $(PYTEST) tests/core tests/results tests/interop tests/kernels/test_fast_path.py tests/test_cli.py

test-jaxmarl: .venv/installed
	$(BIN)/python -m venv .venv/jaxmarl
	.venv/jaxmarl/bin/pip install -q -e '.[dev,jaxmarl]'
	.venv/jaxmarl/bin/pytest $(PYTEST) -m jaxmarl

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-docs
	$(BIN)/zensical build --clean --strict

benchmark: .venv/installed-bench
	$(BIN)/python -m scripts.benchmark $(ARGS)

# In one install, so that JAX and its CUDA plugin have the same version.
gpu: .venv/installed
	$(BIN)/pip install -q -e '.[$(CUDA),dev,bench]'
	$(MAKE) test test-slow
	$(BIN)/python -m scripts.benchmark --gpu $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
