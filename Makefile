STUDY ?= quick
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
OUT = results/$(basename $(notdir $(STUDY)))

.PHONY: setup bench report test test-oldest test-slow lint perf

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[cluster,dev,diffusers,pretrained]'
	$(BIN)/pip install --quiet --no-deps -c constraints.txt torchcfm flow_matching
	$(BIN)/python -c 'from reflowbench.transport.warmup import warm_up; warm_up()'
	touch $@

# Status 1 means that some cells failed: the report lists them, and make fails after writing it.
bench: $(READY)
	$(BIN)/reflowbench run '$(STUDY)' --out '$(OUT)'; status=$$?; \
	if [ $$status -le 1 ]; then $(BIN)/reflowbench report '$(OUT)' || exit; fi; exit $$status

report: $(READY)
	$(BIN)/reflowbench report '$(OUT)'

test: $(READY)
	$(BIN)/pytest -n 2 -m 'not slow'

# The oldest typer that pyproject.toml allows, beside the newest click.
test-oldest: $(READY)
	$(BIN)/pip install --quiet --upgrade --target .venv/oldest typer==0.16.0
	PYTHONPATH=.venv/oldest $(BIN)/pytest tests/test_cli.py -k 'help or bad_input'

test-slow: $(READY)
	$(BIN)/pytest -n 2 -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

perf: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)
