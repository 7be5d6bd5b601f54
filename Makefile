# Needs only Python 3.11 or later and make. Everything is installed inside the checkout.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: setup demo test test-examples test-long lint smoke bench reference

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv

setup: $(UV)
	$(UV) sync --quiet --python .tools/bin/python

demo: setup
	$(BIN)/gazezoo demo

test: setup
	$(BIN)/pytest -n 2 --dist loadgroup --doctest-modules --pyargs gazezoo tests

test-examples: setup
	$(BIN)/pytest -n 2 -m examples tests/docs

test-long: setup
	$(BIN)/pytest -n 2 --dist loadgroup -m long

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

smoke: $(UV)
	.ci/smoke

reference: setup
	$(BIN)/python docs/write_reference.py

# The peers are large, so they get an environment of their own.
bench: $(UV)
	UV_PROJECT_ENVIRONMENT=.bench $(UV) sync --quiet --group bench $(addprefix --extra ,$(EXTRA)) --python .tools/bin/python
	.bench/bin/python benchmarks/speed/run.py $(ONLY)
