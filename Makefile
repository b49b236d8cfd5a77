PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: generate test lint golden

generate: $(INSTALLED)
	$(BIN)/toolmint generate
	$(BIN)/mypy generated examples
	PYTHONPATH=generated $(BIN)/python examples/refund_agent.py

test: $(INSTALLED)
	$(BIN)/pytest -q

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/black --check --quiet .
	$(BIN)/mypy
	$(BIN)/toolmint generate --check --strict

golden: $(INSTALLED)
	cd tests/golden && ../../$(BIN)/toolmint generate

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
