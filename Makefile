PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel oldest bench models lock

demo: .venv/installed
	$(BIN)/limphome run usv-port-propeller

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Builds the wheel, and runs both vehicles from it alone: in a clean environment, with no extras, outside the checkout.
wheel: .venv/installed
	rm -rf build dist
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	set -e; folder=$$(mktemp -d); trap 'rm -rf $$folder' EXIT; \
	$(PYTHON) -m venv $$folder/venv; \
	$$folder/venv/bin/pip install --quiet --no-compile -c requirements-dev.txt dist/*.whl; \
	cd $$folder; touch controllers.py; \
	venv/bin/limphome run usv-port-propeller & boat=$$!; \
	venv/bin/limphome run plane-propeller; \
	wait $$boat

# Runs TESTS with each dependency at its lower bound. PyTorch stays at its pin, as its older builds are gigabytes.
TESTS ?= tests
oldest:
	mkdir -p build
	grep -oE '[A-Za-z0-9.-]+>=[0-9.]+' pyproject.toml | grep -vE '^(torch|setuptools)' | sed 's/>=/==/' > build/oldest.txt
	grep ^torch== requirements-dev.txt >> build/oldest.txt
	$(PYTHON) -m venv build/oldest
	build/oldest/bin/pip install --quiet --no-compile -c build/oldest.txt -e ".[train,logs,hil,daq,cluster]" pytest hypothesis simple-pid
	OMP_NUM_THREADS=1 build/oldest/bin/pytest -q $(TESTS)

# The readers are timed on the real logs in ../shared, if that is there. AGAINST=FOLDER compares with another checkout.
bench: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/loop_speed.py
	test ! -d ../shared || OMP_NUM_THREADS=1 $(BIN)/python benchmarks/readers.py
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/commands.py $(if $(AGAINST),--against $(AGAINST))

# Trains the detectors that ship in the package.
models: .venv/installed
	$(BIN)/python -m limphome.simulation.shipping $(METHODS)

# Pins what .venv holds now. PyTorch's build tag is dropped, so that any machine can install the pin.
lock: .venv/installed
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements-dev.txt

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c requirements-dev.txt -e ".[dev]"
	touch $@
