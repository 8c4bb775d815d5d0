# Each target sets up what it needs in .venv. Only Python must be there already: 3.11 to 3.14, for which
# the pinned libraries have wheels.
IS_SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name $(IS_SUPPORTED) 2>/dev/null && echo $$name && break; done)
PORT ?= 8000
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
WARM_UP := $(BIN)/python -c "from quincunx.analysis.kinds import warm_up; warm_up()"

.PHONY: example serve test lint openapi check-openapi check-install check-clients pins benchmark benchmark-calibration reference

example: .venv/.serve
	$(BIN)/quincunx run examples/lease.json

serve: .venv/.serve
	exec $(BIN)/quincunx serve --port $(PORT) $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: .venv/.serve
	$(BIN)/python -m quincunx.api > .venv/openapi.json
	mv .venv/openapi.json openapi/openapi.json

reference: .venv/.serve
	$(BIN)/python docs/reference.py > docs/reference.md

check-openapi: .venv/.serve
	$(BIN)/python -m quincunx.api | diff openapi/openapi.json - || { echo "Run: make openapi"; exit 1; }

check-install: .venv/.dev
	$(BIN)/python -m tests.installed

# Needs npm.
check-clients: .venv/.dev
	$(BIN)/python -m tests.generated_clients

# The peers get an environment of their own. ARGS names the tables to make.
benchmark: $(BIN)/python
	test -d .venv-benchmark || $(BIN)/python -m venv .venv-benchmark
	.venv-benchmark/bin/pip install --quiet --editable . --requirement benchmarks/requirements.txt
	.venv-benchmark/bin/python -m benchmarks $(ARGS)

# PyMC needs an older numba than Quincunx does.
benchmark-calibration: .venv/.dev
	test -d .venv-calibration || $(BIN)/python -m venv .venv-calibration
	.venv-calibration/bin/pip install --quiet --requirement benchmarks/calibration/requirements.txt
	$(BIN)/python -m benchmarks.calibration $(ARGS)

# Keeps the present pins where it can. ARGS=--upgrade moves them all.
pins: .venv/.dev
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)

$(BIN)/python:
	@test -n "$(PYTHON)" && $(PYTHON) $(IS_SUPPORTED) || \
		{ echo "Quincunx needs Python 3.11 to 3.14. Name one with PYTHON=..."; exit 1; }
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.serve: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv and compiling the kernels. This takes a few minutes, once."
	$(INSTALL) .
	$(WARM_UP)
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	$(WARM_UP)
	@touch .venv/.serve $@
