PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: install run test test-interop bench bundle

install: $(VENV)/has-app

run: $(VENV)/has-app
	$(BIN)/mcp-memory serve --http

test: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-interop: $(VENV)/has-test $(VENV)/has-interop
	$(BIN)/pytest -n 2 --dist worksteal -m slow
	$(BIN)/pytest tests/interop -n 2 --dist loadfile

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ARGS)

bundle: $(VENV)/has-app
	$(BIN)/python packaging/bundle.py

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# has-app stands for the package alone; any other has-NAME for the extra of that name.
$(VENV)/has-%: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".$(if $(filter app,$*),,[$*])"
	@touch $@
