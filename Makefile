PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint unit integration soak

demo: .venv/installed
	$(BIN)/farm build-matrix examples/kernels/matrix.yaml --config examples/kernels/farm.yaml --out build/demo

test: lint unit integration

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

unit: .venv/installed
	$(BIN)/pytest --numprocesses=2 tests/unit

integration: .venv/installed
	$(BIN)/python -m tests.parts.debian
	$(BIN)/pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder --durations=10 -m "not soak" tests/integration

soak: .venv/installed
	$(BIN)/pytest -m soak tests/integration
	$(BIN)/pytest tests/soak

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
