PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo install test test-chart lint kafka constraints

demo: install
	$(BIN)/sdgad demo

install: .venv/installed

# Two processes, each with a broker of its own. The jars are fetched first, so that they cannot race.
test: lint
	-scripts/kafka/run --fetch
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/chart

test-chart: .venv/installed-dev
	scripts/chart/tools
	scripts/kafka/run --fetch
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/chart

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
