# Each target sets up whatever it needs. `make` alone lists them.

PYTHON ?= python3

BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
IS_NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 15))'
DEMO := PCTL_STORE=.demo/store PCTL_CACHE=.demo/cache PCTL_BROKER= $(BIN)/pctl

.PHONY: help install demo test test-all test-gpu lint benchmark servers stop-servers wordnet chromium
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /make \1: /p' Makefile

install: .venv/installed wordnet ## put pctl in .venv, and install WordNet

demo: .venv/installed ## train the default model on the built-in corpus and print its predictions, with no servers
	$(DEMO) submit train --name demo --wait
	$(DEMO) predict --model demo --spans \
		"That greedy clown has ruined our beautiful town" \
		"Either you are with us or you are with the criminals" \
		"Can we really trust a doctor who hides her own records?" \
		"Freedom, honour and hope: that is what she stands for" \
		"The bakery is closed on Monday afternoons"
	@printf '\n%s\n' "This model has seen no real meme: docs/accuracy.md says how it does on them. To try it further:" \
		"  source .venv/bin/activate; export PCTL_STORE=$$PWD/.demo/store; pctl predict --model demo 'Your text'"

test: SELECT := -m "not variant"
test: test-all ## lint, then run the tests, on real Redis, MinIO and Chromium

test-all: lint wordnet chromium ## the same, with the slow variants of a few tests
	$(BIN)/python infra/servers.py install
	@# Tests start hundreds of processes, and each would compile the source where Python may not write bytecode.
	$(BIN)/python -m compileall -q cli scheduler shared worker
	$(BIN)/pytest -n 3 --dist worksteal $(SELECT)

test-gpu: .venv/installed-test ## run every step on CUDA; fails without a GPU
	$(BIN)/python -m tests.gpu

lint: .venv/installed-test ## check style, types and the layers' imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src infra/servers.py
	$(BIN)/lint-imports

benchmark: .venv/installed-benchmark ## time pctl beside its peers; options go in ARGS="..."
	$(BIN)/python -m tests.benchmarks $(ARGS)

servers: .venv/installed ## start Redis and MinIO on loopback
	$(BIN)/python infra/servers.py start

stop-servers: ## stop them, keeping their data
	$(BIN)/python infra/servers.py stop

wordnet:
	@sh infra/install-wordnet.sh

chromium:
	@sh infra/install-chromium.sh

$(BIN)/pip:
	@$(PYTHON) $(IS_NEW_ENOUGH) \
		|| { echo "pctl needs Python 3.15 or later. Name one: make PYTHON=python3.15 $(MAKECMDGOALS)" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@$(BIN)/python $(IS_NEW_ENOUGH) \
		|| { echo ".venv was made with an older Python. Delete it, and run this again." >&2; exit 1; }
	$(PIP_INSTALL) --editable .
	@touch $@

.venv/installed-%: .venv/installed
	$(PIP_INSTALL) --editable '.[$*]'
	@touch $@
