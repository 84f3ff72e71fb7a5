PYTHON ?= python3
VENV ?= .venv

.PHONY: bench demo docs lint test

demo: $(VENV)/.has-fastgb
	$(VENV)/bin/python -m fastgb demo

docs: $(VENV)/.has-fastgb
	$(VENV)/bin/python -m fastgb parameters > docs/parameters.md

test: $(VENV)/.has-test-tools
	$(VENV)/bin/python -m pytest -q -n 2 --dist loadfile

lint: $(VENV)/.has-test-tools
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/.has-test-tools
	$(VENV)/bin/python -m pytest -q bench/test_kernels.py

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-fastgb: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.has-test-tools: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[test,lint]"
	@touch $@ $(VENV)/.has-fastgb
