PYTHON ?= python3
WORKERS ?= auto
BIN := .venv/bin
OVERRIDES := tests/overrides.txt

.PHONY: demo test lint docs test-lowest test-newest bench

demo: .venv/.demo
	$(BIN)/nearkin demo

test: .venv/.test
	$(BIN)/pytest -q -n $(WORKERS) --maxprocesses 8 --dist loadfile

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.test
	$(BIN)/python docs/build_api.py

# The tests again, on the newest Python that uv finds (or NEWEST=3.15) and the newest dependencies,
# even a Numba past the cap in pyproject.toml.
test-newest: $(BIN)/uv
	$(BIN)/uv venv --clear --python $(or $(NEWEST),3) .venv-newest
	echo numba | cat - $(OVERRIDES) > .venv-newest/overrides.txt
	$(BIN)/uv pip install --python .venv-newest --upgrade --overrides .venv-newest/overrides.txt -e ".[test]"
	.venv-newest/bin/pytest -q -n $(WORKERS) --maxprocesses 8 --dist loadfile

# The tests again, on the oldest version of each dependency that pyproject.toml allows
# and that has a wheel for this Python.
# They are pinned before the test tools are added, which would otherwise upgrade them.
test-lowest: $(BIN)/uv
	$(BIN)/uv venv --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --python .venv-lowest --resolution lowest-direct --only-binary :all: -e ".[dask]"
	$(BIN)/uv pip freeze --python .venv-lowest --exclude-editable > .venv-lowest/pins.txt
	$(BIN)/uv pip install --python .venv-lowest --constraints .venv-lowest/pins.txt -e ".[test]"
	.venv-lowest/bin/pytest -q -n $(WORKERS) --maxprocesses 8 --dist loadfile

bench: .venv/.bench
	$(BIN)/python -m benchmarks.search $(ROWS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.demo .venv/.test .venv/.bench: .venv/.%: pyproject.toml $(OVERRIDES) $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv --overrides $(OVERRIDES) -e ".$(if $(filter demo,$*),,[$*])"
	touch $@
