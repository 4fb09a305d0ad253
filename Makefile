PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q

.PHONY: run test test-slow test-scatter test-slurm test-browser test-gpu test-oldest benchmark

run: $(READY)
	$(BIN)/python run.py

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m compileall -q hnn_lightning  # for containers that set PYTHONDONTWRITEBYTECODE
	$(PYTEST) -n 2 --dist loadfile -m "not (slow or scatter or slurm or browser or cuda)"

test-slow: $(READY)
	$(PYTEST) -n 2 --dist loadfile -m slow

# Kept beside the environment, not in it, so that the other tests still run without it.
.venv/scatter: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(PIP) --no-build-isolation --no-deps --upgrade --target $@ torch-scatter
	touch $@

test-scatter: .venv/scatter
	PYTHONPATH=.venv/scatter $(PYTEST) -m "not slow" tests/hypergraph \
		$(addprefix tests/models/test_,block.py devices.py fused.py hnn.py listed_hyperedges.py networks.py)

test-slurm: $(READY)
	.ci/with-slurm env $(PYTEST) -m slurm

test-browser: $(READY)
	command -v chromium-headless-shell || { apt-get update -qq && apt-get install -qq --no-install-recommends chromium-headless-shell; }
	kpsewhich booktabs.sty || { apt-get update -qq && apt-get install -qq --no-install-recommends texlive-latex-recommended; }
	$(PYTEST) -m browser

test-gpu: $(READY)
	@$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or \
		sys.exit(f'make test-gpu needs a GPU, and torch {torch.__version__} can use none here')"
	$(PYTEST) -n 4 -m cuda tests/gpu
	$(BIN)/python -m benchmarks.gpu

test-oldest:
	.ci/test-oldest

benchmark: $(READY)
	$(PIP) --editable ".[benchmarks]"
	$(BIN)/python -m benchmarks

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable ".[search,tensorboard,images,baselines,dev]"
	touch $@
