PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-backends lint docs

demo: $(VENV)/.lime
	$(BIN)/python examples/demo.py

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -q

test-backends: $(VENV)/.backends
	KERAS_BACKEND=jax $(BIN)/python -m pytest -n 2 --dist worksteal -q -m tensor
	KERAS_BACKEND=torch $(BIN)/python -m pytest -n 2 --dist worksteal -q -m tensor

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.dev
	$(BIN)/python docs/build_reference.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.lime: $(VENV)/.base
	$(BIN)/python -m pip install -q -e ".[lime]"
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@

$(VENV)/.backends: $(VENV)/.dev
	$(BIN)/python -m pip install -q -e ".[dev,jax,torch]" torch==2.13.0
	touch $@
