PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint benchmark gpu

demo: .venv/installed
	$(BIN)/jaxmarl-minimax demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/installed-bench
	$(BIN)/python -m scripts.benchmark $(ARGS)

gpu: .venv/installed-cuda .venv/installed-bench test
	$(BIN)/python -m scripts.benchmark --gpu $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
