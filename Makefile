PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-backends test-versions lint docs

demo: $(VENV)/.peers
	$(BIN)/python examples/demo.py

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -q

test-backends: $(VENV)/.backends
	KERAS_BACKEND=jax $(BIN)/python -m pytest -n 2 --dist worksteal -q -m tensor
	KERAS_BACKEND=torch $(BIN)/python -m pytest -n 2 --dist worksteal -q -m tensor

# The oldest Keras that we support, which Colab ships; and pandas 3, which a plain install gets but
# lifelines keeps out of the main environment.
test-versions: $(VENV)/.versions
	PYTHONPATH=$(abspath $(VENV))/old-keras $(BIN)/python -m pytest -n 2 --dist worksteal -q -m tensor
	PYTHONPATH=$(abspath $(VENV))/new-pandas $(BIN)/python -m pytest -n 2 --dist worksteal -q -m table

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.dev
	$(BIN)/python docs/build_site.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.peers: $(VENV)/.base
	$(BIN)/python -m pip install -q -e ".[lime,shap]"
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@

$(VENV)/.backends: $(VENV)/.dev
	$(BIN)/python -m pip install -q -e ".[dev,jax,torch]" torch==2.13.0
	touch $@

$(VENV)/.versions: $(VENV)/.dev
	$(BIN)/python -m pip install -q --no-deps --upgrade --target $(VENV)/old-keras "keras==3.13.2"
	$(BIN)/python -m pip install -q --no-deps --upgrade --target $(VENV)/new-pandas "pandas==3.*"
	touch $@
