PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The smaller suites take one process each: a second would import and compile all over again.
PYTEST := $(BIN)/python -m pytest -q
VERSIONS := $(abspath $(VENV))/old-keras:$(abspath $(VENV))/new-pandas
TENSOR := tensor and not once
# JAX compiles each operation for each shape. `make test-backends ON_JAX=` runs all files on it.
ON_JAX ?= tests/layers/test_contract.py tests/layers/test_attributes_first.py \
	tests/layers/test_distribution.py tests/chain tests/explain tests/test_saved.py \
	tests/models/test_from_model.py tests/models/test_keras_habits.py

.PHONY: demo test test-backends test-jax test-torch test-versions test-hub test-install
.PHONY: lint lint-page docs

demo: $(VENV)/.peers
	$(BIN)/python examples/demo.py

test: $(VENV)/.dev
	$(PYTEST) -n 2 --dist worksteal

test-backends: test-jax test-torch

test-jax: $(VENV)/.backends
	EVERY_THIRD=1 KERAS_BACKEND=jax $(PYTEST) -m "$(TENSOR)" $(ON_JAX)

test-torch: $(VENV)/.backends
	KERAS_BACKEND=torch $(PYTEST) -m "$(TENSOR)"

# The oldest Keras that we support, which Colab ships; and pandas 3, which a plain install gets but
# lifelines keeps out of the main environment. PyTorch is the quickest, as it compiles nothing.
# TensorFlow, which Colab uses, repeats the core of the contract.
test-versions: $(VENV)/.backends $(VENV)/.versions
	EVERY_THIRD=1 PYTHONPATH=$(VERSIONS) KERAS_BACKEND=torch $(PYTEST) -m "($(TENSOR)) or table" \
		-k "not new_process"
	PYTHONPATH=$(VERSIONS) $(PYTEST) tests/layers/test_contract.py -k "prediction or gradient"

test-hub: $(VENV)/.backends $(VENV)/.hub
	PYTHONPATH=$(abspath $(VENV))/hub KERAS_BACKEND=torch $(PYTEST) tests/models -m hub

test-install: $(VENV)/.base
	.ci/installs $(abspath $(BIN))/python

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lint-page:
	npx --yes @biomejs/biome@2.2.4 ci --error-on-warnings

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

$(VENV)/.backends: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev,jax,torch]" torch==2.13.0
	touch $@ $(VENV)/.dev

$(VENV)/.versions: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-deps --upgrade --target $(VENV)/old-keras "keras==3.13.2"
	$(BIN)/python -m pip install -q --no-deps --upgrade --target $(VENV)/new-pandas "pandas==3.*"
	touch $@

# Beside the main environment, since KerasHub needs an older Keras.
$(VENV)/.hub: $(VENV)/.backends
	$(BIN)/python -m pip install -q transformers kagglehub regex sentencepiece
	$(BIN)/python -m pip install -q --no-deps --upgrade --target $(VENV)/hub keras-hub "keras==3.15.*"
	touch $@
