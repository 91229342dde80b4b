PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: demo install test test-chart bytecode lint kafka constraints

demo: install
	$(BIN)/sdgad demo

install: .venv/installed

# Each test process has a broker of its own. The jars are fetched first, so that they cannot race.
test: lint bytecode
	-scripts/kafka/run --fetch
	$(PYTEST) --ignore tests/chart

test-chart: bytecode
	scripts/chart/tools
	scripts/kafka/run --fetch
	$(PYTEST) tests/chart

# The tests start hundreds of processes, which may not be allowed to keep it.
bytecode: .venv/installed-dev
	$(BIN)/python -m compileall -q $(dir $(wildcard */__init__.py */sdgad_*/__init__.py))

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka:
	@scripts/kafka/run

# Records the versions in .venv as the tested ones. torch chooses its own CUDA packages.
constraints: .venv/installed-dev
	$(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia|cuda|triton)' > constraints.txt

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv. The first time, torch is a download of about 3 GB."
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	@touch $@
