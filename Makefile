# Each target installs what it needs, into .venv or .venv-peers.
#
#   make demo [DATA=my.csv] [ROWS=1000000]    learn a table on Ray, and draw new rows
#   make test [TESTS=tests/codec]             run the tests
#   make lint                                 check style, types and imports
#   make peers                                install the products that benchmarks/ compares with

PYTHON ?= python$(shell cat .python-version)
PEERS_PYTHON ?= python3.13
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt
DEMO := out/demo

.PHONY: demo test test-cluster test-core lint peers

demo: .venv/installed
	$(BIN)/qtd-ray train $(if $(DATA),"$(DATA)") --out $(DEMO)/model.qtd --overwrite
	$(BIN)/qtd-ray generate $(DEMO)/model.qtd $(if $(ROWS),--rows $(ROWS)) --out $(DEMO)/rows --overwrite
	$(BIN)/qtd-ray sample $(DEMO)/model.qtd --rows 5
	@echo
	@echo "Rows:   $(DEMO)/rows (Parquet)"
	@echo "Model:  $(DEMO)/model.qtd"
	@if test -f $(DEMO)/model.qtd.report.html; then echo "Report: $(DEMO)/model.qtd.report.html"; fi
	@echo "Run:    $(if $(MLFLOW_TRACKING_URI),in the store that MLFLOW_TRACKING_URI names,mlflow.db (see it with: $(BIN)/mlflow ui))"

# The tests on Ray spend much of their time waiting for processes, so the others run beside them, and give way.
test: .venv/installed-dev
ifdef TESTS
	$(BIN)/python -m pytest $(TESTS)
else
	OMP_NUM_THREADS=1 $(MAKE) --jobs 2 --keep-going --output-sync --no-print-directory test-cluster test-core
endif

test-cluster:
	$(BIN)/python -m pytest tests/cluster

test-core:
	nice -n 5 $(BIN)/python -m pytest --ignore tests/cluster

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

peers: .venv-peers/installed

.venv/pyvenv.cfg:
	@$(PYTHON) -c '' || { echo "Python $$(cat .python-version) is needed: make PYTHON=path/to/python ..."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	@echo "Installing into .venv, which takes a few minutes the first time"
	$(PIP) --quiet --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --quiet --editable ".[dev]"
	@touch $@

# Apart from ours: they need an older Python, torch and pandas, and SDV's licence is not an open-source one.
# mostlyai-engine comes without its declared dependencies, which would replace torch.
.venv-peers/installed:
	$(PEERS_PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install torch==2.13.0
	.venv-peers/bin/pip install torch==2.13.0 'sdv==2.*' opacus 'psutil<6' 'pandas<3' pyarrow joblib accelerate datasets \
		json-repair peft tokenizers transformers
	.venv-peers/bin/pip install --no-deps 'mostlyai-engine==2.7.*'
	@touch $@
