PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-lowest bench

demo: .venv/.demo
	$(BIN)/nearkin demo

test: .venv/.test
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests again, on the oldest version of each dependency that pyproject.toml allows.
test-lowest: $(BIN)/uv
	$(BIN)/uv venv --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --python .venv-lowest --resolution lowest-direct -e ".[ann,dask]"
	$(BIN)/uv pip install --python .venv-lowest -e ".[test]"
	.venv-lowest/bin/pytest -q -n auto --maxprocesses 8 --dist loadfile

bench: .venv/.bench
	$(BIN)/python -m benchmarks.search $(ROWS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.demo .venv/.test .venv/.bench: .venv/.%: pyproject.toml $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv -e ".$(if $(filter demo,$*),,[$*])"
	touch $@
