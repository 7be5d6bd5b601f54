# Needs only Python 3.11 or later and make. Everything is installed inside the checkout.
PYTHON ?= python3
VENV ?= .venv
UV := .tools/bin/uv
BIN := $(VENV)/bin
# The compiler has many threads, and glibc would give each a heap that it never returns.
PYTEST := MALLOC_ARENA_MAX=2 $(BIN)/pytest -n 2 --dist loadgroup
# Not `uv sync`: it resolves every extra, and so fails where an index lacks the GPU or TPU packages.
INSTALL := $(UV) pip install --quiet --editable . --requirements pyproject.toml

.PHONY: setup demo test test-examples test-slow test-long lint smoke bench docs tutorials

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv

$(BIN)/python .bench/bin/python: | $(UV)
	$(UV) venv --quiet --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')" $(@:/bin/python=)

setup: $(BIN)/python | $(UV)
	$(INSTALL) --python $< --group dev

demo: setup
	$(BIN)/gazezoo demo

test: setup
	$(PYTEST) --doctest-modules --pyargs gazezoo tests

test-examples: setup
	$(PYTEST) -m examples tests/docs tests/inference/test_composed_models.py

# The examples take longest, so they go first and the workers end together.
test-slow: setup
	$(PYTEST) --no-loadscope-reorder -m "slow or examples" tests/docs tests/api tests/inference

test-long: setup
	$(PYTEST) -m long

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

smoke: $(UV)
	.ci/smoke

docs: setup
	$(INSTALL) --python $(BIN)/python --group docs
	$(BIN)/mkdocs build --strict

tutorials: setup
	$(BIN)/python docs/run_tutorial.py --write docs/tutorials/*.md
	$(BIN)/python docs/draw_zoo.py docs/zoo/*.md

# The peers are large, so they get an environment of their own.
bench: .bench/bin/python | $(UV)
	$(INSTALL) --python $< --group dev --group bench $(addprefix --extra ,$(EXTRA))
	.bench/bin/python benchmarks/speed/run.py $(ONLY)
