# ONNX Runtime, which the tests and the neural extra need, has no build for Python 3.15 yet.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-words bench

demo: .venv/installed-espeak
	recipes/demo/run.sh

# The tests start hundreds of processes, which would each compile the source where Python writes no bytecode.
test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/shellcheck --external-sources .ci/run recipes/*.sh recipes/*/*.sh
	$(BIN)/python -m compileall -q sv_tools
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

# Downloads PyTorch and a speech recogniser. Once they are there, `make test` runs this test too.
test-words: .venv/installed-dev .venv/installed-words
	$(BIN)/pytest tests/test_word_decode.py

# See docs/speed.md for DATA and KALDI.
bench: .venv/installed-espeak .venv/installed-bench
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(if $(KALDI),--kaldi "$(KALDI)") $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
