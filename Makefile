PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint models lock

demo: .venv/installed
	$(BIN)/limphome run usv-port-propeller

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Trains the detectors that ship in the package.
models: .venv/installed
	$(BIN)/python -m limphome.scenarios.shipping $(METHODS)

# Pins what .venv holds now. PyTorch's build tag is dropped, so that any machine can install the pin.
lock: .venv/installed
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements-dev.txt

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c requirements-dev.txt -e ".[dev]"
	touch $@
