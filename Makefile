BIN := .venv/bin
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: tour test lint bench setup

tour: setup  ## all six stages, unattended
	$(BIN)/python -m tour

test: setup  ## the test suite; ARGS goes to pytest
	$(BIN)/pytest --numprocesses 4 --dist loadgroup --no-loadscope-reorder $(ARGS)

lint: setup  ## ruff, strict mypy, and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup  ## every figure in docs/performance.md, beside its peer
	$(BIN)/python -m benchmarks

setup:
	@bash setup.sh
