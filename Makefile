PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# One BLAS thread for each of the two workers, or they would spin against each other.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist worksteal

.PHONY: demo test test-slow test-all test-quick lint docs results gpu-results t4-memory

demo: $(VENV)/installed
	@$(BIN)/rkhs-jax demo

test: $(VENV)/installed-test
	$(PYTEST) -m 'not slow'

test-slow: $(VENV)/installed-test
	$(PYTEST) -m slow

test-all: test test-slow

test-quick: $(VENV)/installed-test
	$(PYTEST) -m 'not slow' tests/core tests/solvers tests/stored tests/tables tests/runs \
		tests/models/kernel_ridge/test_mesh.py tests/tuning/test_cross_validation.py \
		tests/models/families/test_glm.py \
		tests/test_accelerator_routes.py::test_learning_a_sketched_classifiers_kernel_never_holds_all_the_tiles

docs: $(VENV)/installed-docs
	$(BIN)/python -m mkdocs build --strict

results: $(VENV)/installed-test $(VENV)/installed-peers
	$(BIN)/python experiments/rebuild_docs.py

gpu-results: $(VENV)/installed-cuda $(VENV)/installed-peers .venv-torch/installed
	$(BIN)/python experiments/benchmark.py configs/gpu/benchmark.yaml --out runs/gpu
	$(BIN)/python experiments/gradient_learning.py configs/gradient_learning_sketches.yaml --out runs/gpu_study

# The CUDA plugin compiles without a device. It takes 5 GB, and may need another version of JAX.
t4-memory:
	$(MAKE) VENV=.venv-cuda .venv-cuda/installed-cuda
	.venv-cuda/bin/python tests/t4_memory.py

# PyTorch brings CUDA libraries of its own, which would replace those that JAX was built for.
.venv-torch/installed:
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/python -m pip install --quiet torch numpy
	@touch $@

lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[$*]' $(PINS)
	@touch $@ $(VENV)/installed
