VERSION := $(shell cat .python-version)
# The first interpreter of that version; onnxruntime has no build for a newer one yet.
PYTHON ?= $(shell for python in python$(VERSION) python3 python $$(uv python find $(VERSION) 2>/dev/null); do \
	$$python -V 2>/dev/null | grep -qF ' $(VERSION).' && echo $$python && break; done)
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/demo-installed
	$(BIN)/intentspace predict --labels-file examples/labels.yml \
		"my brakes are worn out, can you fix them? I'd also like a voucher for my brother's birthday" \
		"what time do you close on Saturday" \
		"the capital of Peru is Lima"

test: .venv/dev-installed
	$(BIN)/python -m pytest

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/demo-installed: setup.cfg .python-version
	$(if $(PYTHON),,$(error Python $(VERSION) was not found: install it, for example with `uv python install $(VERSION)`))
	$(BIN)/python -V 2>/dev/null | grep -qF ' $(VERSION).' || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable ".[fast]"
	touch $@

.venv/dev-installed: .venv/demo-installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
