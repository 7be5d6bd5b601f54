# Needs only Python 3.11 or later and make. Everything is installed inside the checkout.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
# Not `uv sync`: it resolves every extra, and so fails where an index lacks the GPU or TPU packages.
INSTALL := $(UV) pip install --quiet --editable . --requirements pyproject.toml

.PHONY: setup demo test test-examples test-matrix test-long lint smoke bench docs tutorials

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv

.venv/bin/python .bench/bin/python: | $(UV)
	$(UV) venv --quiet --python .tools/bin/python $(@:/bin/python=)

setup: .venv/bin/python | $(UV)
	$(INSTALL) --python $< --group dev

demo: setup
	$(BIN)/gazezoo demo

test: setup
	$(BIN)/pytest -n 2 --dist loadgroup --doctest-modules --pyargs gazezoo tests

test-examples: setup
	$(BIN)/pytest -n 2 -m examples tests/docs tests/inference/test_composed_models.py

test-matrix: setup
	$(BIN)/pytest -n 2 -m matrix tests/inference

test-long: setup
	$(BIN)/pytest -n 2 --dist loadgroup -m long

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

smoke: $(UV)
	.ci/smoke

docs: setup
	$(INSTALL) --python .venv/bin/python --group docs
	$(BIN)/mkdocs build --strict

tutorials: setup
	$(BIN)/python docs/run_tutorial.py --write docs/tutorials/*.md

# The peers are large, so they get an environment of their own.
bench: .bench/bin/python | $(UV)
	$(INSTALL) --python $< --group dev --group bench $(addprefix --extra ,$(EXTRA))
	.bench/bin/python benchmarks/speed/run.py $(ONLY)
