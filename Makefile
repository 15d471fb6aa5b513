STUDY ?= quick
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet -c constraints.txt
READY := .venv/.installed
OUT = results/$(basename $(notdir $(STUDY)))
UNPACKED = $(basename $(wildcard $(OUT)/metrics.csv.gz))

# What a study needs beyond the package.
cifar10_NEEDS := .venv/.with-diffusers

.PHONY: setup bench report test test-oldest test-slow lint perf
.NOTPARALLEL:

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e .
	$(BIN)/python -c 'from reflowbench.transport.warmup import warm_up; warm_up()'
	touch $@

# An extra of pyproject.toml.
.venv/.with-%: $(READY)
	$(INSTALL) -e '.[$*]'
	touch $@

# Their own requirements are large, and what the manual and the benchmarks use needs none.
.venv/.peers: $(READY)
	$(INSTALL) --no-deps torchcfm flow_matching
	touch $@

# A stored study's table is tracked packed. Once it is unpacked, or the study has run, it stays.
results/%/metrics.csv:
	gzip -dk $@.gz

# Status 1 means that some cells failed: the report lists them, and make fails after writing it.
bench: $(READY) $(UNPACKED) $($(STUDY)_NEEDS)
	$(BIN)/reflowbench run '$(STUDY)' --out '$(OUT)'; status=$$?; \
	if [ $$status -le 1 ]; then $(BIN)/reflowbench report '$(OUT)' || exit; fi; exit $$status

report: $(READY) $(UNPACKED)
	$(BIN)/reflowbench report '$(OUT)'

# Two workers with a thread pool each would fight over the cores.
test test-slow: export OMP_NUM_THREADS = 1

test: .venv/.with-test
	$(BIN)/pytest -n 2 --dist worksteal -m 'not slow'

# The oldest typer that pyproject.toml allows, beside the newest click.
test-oldest: .venv/.with-test
	$(BIN)/pip install --quiet --upgrade --target .venv/oldest typer==0.16.0
	PYTHONPATH=.venv/oldest $(BIN)/pytest tests/test_cli.py -k 'help or bad_input'

test-slow: .venv/.with-test .venv/.peers
	$(BIN)/pytest -n 2 --dist worksteal -m 'slow and not alone'
	$(BIN)/pytest -m alone

lint: .venv/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

perf: .venv/.with-perf .venv/.peers
	$(BIN)/python -m benchmarks $(ONLY)
