PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test

demo: $(VENV)/.has-fastgb
	$(VENV)/bin/python -m fastgb demo

test: $(VENV)/.has-test-tools
	$(VENV)/bin/python -m pytest -q -n 2 --dist loadfile

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-fastgb: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.has-test-tools: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[test]"
	@touch $@ $(VENV)/.has-fastgb
