# Each target sets up .venv first. PYTHON=/path/to/python3.12 chooses the interpreter.
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 12))
PYTHON ?= $(shell for python in python3 python3.12 python3.11 python; do \
	$$python -c '$(SUPPORTED)' 2>/dev/null && echo $$python && exit; done; echo python3)
BIN := .venv/bin
READY := .venv/.ready
PINS := tests/sources/requirements
CONSUMERS := tests/consumers/requirements
DOCUMENTS := recipe lock manifest report

.PHONY: help install demo test test-fast test-models test-sources test-consumers lint generated fresh

help:
	@echo "make demo         build recipes/minilm-compiled.yaml and try the result"
	@echo "make test         run the tests"
	@echo "make test-fast    run the quick tests in tests/fast.txt, offline"
	@echo "make test-models  build and check full-size models from the hub"
	@echo "make test-sources compare releases with transformers, sentence-transformers and PaddleNLP"
	@echo "make test-consumers load packages in the libraries that they are for, and cross-check signatures"
	@echo "make lint         ruff, mypy, clang-format, the import rules, and whether generated files are fresh"
	@echo "make generated    rewrite schemas/, docs/steps.md and docs/families.md"

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c '$(SUPPORTED)' 2>/dev/null || { \
	  echo "error: this project needs Python 3.11 or 3.12, and $(PYTHON) is: $$($(PYTHON) --version 2>&1)"; \
	  echo "  onnxruntime needs 3.11, and paddle2onnx has no build for 3.13."; \
	  echo "  Install one of the two, then run: make PYTHON=/path/to/python3.12 $(MAKECMDGOALS)"; \
	  exit 2; } >&2
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,native]'
	$(BIN)/python -m compileall -q engine steps
	@touch $@

demo: $(READY)
	$(BIN)/engine run recipes/minilm-compiled.yaml
	$(BIN)/engine infer dist/minilm-compiled "The cat sat on the mat." "A kitten rests on a rug." "Stocks fell on Monday."

test: $(READY)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-fast: $(READY)
	HF_HUB_OFFLINE=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile @tests/fast.txt

test-models: $(READY)
	$(BIN)/python -m pytest -m models

# SOURCES="paddlenlp --first 7 --count 1" repeats a case.
test-sources: $(READY) $(patsubst $(PINS)/%.txt,.venv-sources/%.ready,$(wildcard $(PINS)/*.txt))
	$(BIN)/python -m tests.sources.run $(SOURCES)

.venv-sources/torch.ready .venv-sources/paddle.ready: .venv-sources/%.ready: $(PINS)/%.txt
	$(PYTHON) -m venv --clear $(basename $@)
	$(basename $@)/bin/python -m pip install --quiet --no-deps --requirement $<
	@touch $@

# Each of the others is a folder of packages that goes before torch's, so that torch is installed once.
.venv-sources/%.ready: $(wildcard $(PINS)/*transformers*.txt) .venv-sources/torch.ready
	rm -rf $(basename $@)
	.venv-sources/torch/bin/python -m pip install --quiet --no-deps --target $(basename $@) -r $(PINS)/$*.txt
	@touch $@

# It needs Node.js 20 or later.
test-consumers: $(READY) $(patsubst %,.venv-consumers/%.ready,fastembed model-signing node opensearch optimum triton)
	$(BIN)/python -m pytest -m consumers tests/consumers

.venv-consumers/%.ready: $(CONSUMERS)/%.txt
	$(PYTHON) -m venv --clear $(basename $@)
	$(basename $@)/bin/python -m pip install --quiet --no-deps --requirement $<
	@touch $@

.venv-consumers/optimum.ready: $(CONSUMERS)/optimum.txt $(wildcard $(PINS)/*transformers*.txt) .venv-sources/torch.ready
	rm -rf $(basename $@)
	.venv-sources/torch/bin/python -m pip install --quiet --no-deps --target $(basename $@) -r $<
	@touch $@

# onnxruntime-node's install script only fetches GPU libraries.
.venv-consumers/node.ready: $(CONSUMERS)/package.json $(CONSUMERS)/package-lock.json
	mkdir -p $(basename $@)
	cp $^ $(basename $@)
	npm ci --prefix $(basename $@) --ignore-scripts --no-audit --no-fund
	@touch $@

lint: $(READY) fresh
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	find benchmarks steps tests -name '*.[ch]' | xargs $(BIN)/clang-format --dry-run --Werror
	$(BIN)/lint-imports

generated: $(READY)
	for name in $(DOCUMENTS); do $(BIN)/engine schema $$name -o schemas/$$name.schema.json || exit; done
	$(BIN)/engine steps --markdown > docs/steps.md
	$(BIN)/python -m scripts.families > docs/families.md

fresh: $(READY)
	@for name in $(DOCUMENTS); do $(BIN)/engine schema $$name | cmp -s - schemas/$$name.schema.json \
	  || { echo "error: schemas/$$name.schema.json is stale; run make generated" >&2; exit 1; }; done
	@$(BIN)/engine steps --markdown | cmp -s - docs/steps.md \
	  || { echo "error: docs/steps.md is stale; run make generated" >&2; exit 1; }
	@$(BIN)/python -m scripts.families | cmp -s - docs/families.md \
	  || { echo "error: docs/families.md is stale; run make generated" >&2; exit 1; }
