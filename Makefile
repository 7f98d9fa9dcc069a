PYTHON ?= python3
BIN := .venv/bin
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: demo check test test-local-model lint lock reference

demo: .venv/product
	-@scripts/install-tools valkey-server $(if $(filter Linux,$(shell uname)),bubblewrap)
	$(BIN)/council-bot demo $(ARGS)

check: lint
	$(BIN)/pytest -q -n 2 tests/unit $(ARGS)

test: .venv/dev
	@scripts/install-tools valkey-server gitea bubblewrap chromium shellcheck nodejs oxlint gnupg openssh promtool
	@# Many tests start the command, which must not compile the source each time.
	@$(BIN)/python -m compileall -q council_bot integrations workers
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

test-local-model: .venv/local-model .tools/models/smollm2-135m.gguf
	@scripts/install-tools llama.cpp
	$(BIN)/pytest -m local_model -rsP tests/system/local_model $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

lock:
	uv pip compile -q --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml -o requirements.lock

reference: .venv/product
	$(BIN)/python scripts/reference.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/pip install -q -c requirements.lock -e .
	@touch $@

.venv/dev: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/pip install -q -c requirements.lock -e '.[dev]'
	@touch $@ .venv/product

.venv/local-model: .venv/dev
	$(BIN)/pip install -q -c requirements.lock -e '.[local-model]'
	@touch $@

.tools/models/smollm2-135m.gguf: tests/system/local_model/smollm.py | .venv/local-model
	HF_HOME=.tools/huggingface $(BIN)/python $< $@
