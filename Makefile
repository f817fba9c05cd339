PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CPU_TORCH := torch==2.13.0+cpu
# One more than the cores, since some tests wait.
WORKERS ?= $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 1)))

.PHONY: demo test quick lab docs check test-colab test-lowest bench peers

demo: .venv/has-local
	@$(BIN)/workbench demo

test: .venv/has-dev
	$(BIN)/python -m pytest

# The tests that need no model, browser, notebook or process of their own.
quick: .venv/has-dev
	$(BIN)/python -m pytest -q -n $(WORKERS) --dist worksteal \
		-m "not (local_model or browser or notebook or slow)"

lab: .venv/has-dev
	$(BIN)/jupyter lab notebooks

# The manual as a site. It reads the source and imports none of it, so it needs no PyTorch.
docs: .venv/has-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
	@echo "To read and search it: $(BIN)/python -m http.server --bind 127.0.0.1 --directory site"

check: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests that need no local model, on the library versions that Colab has.
# It installs as the notebooks' first cell does, and fails if that changed one of those versions.
# JupyterLab stands in for Colab's page, so the browser tests drive the panels on ipywidgets 7.7.
test-colab:
	$(PYTHON) -m venv .venv-colab
	.venv-colab/bin/python -m pip install --quiet -r tests/colab-versions.txt
	.venv-colab/bin/python -m pip install --quiet -e ".[lab,slides,dask,dev]" $$(grep ^langchain-core tests/colab-versions.txt)
	.venv-colab/bin/python -m pip install --quiet --dry-run --no-index -r tests/colab-versions.txt
	.venv-colab/bin/python -m pytest -m "not local_model"

# The same tests on the oldest versions that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/python -m pip install --quiet uv
	.venv-lowest/bin/uv pip compile --quiet --python .venv-lowest --resolution lowest-direct pyproject.toml \
		--extra lab --extra slides --extra dask --extra speech > .venv-lowest/versions.txt
	.venv-lowest/bin/python -m pip install --quiet -c .venv-lowest/versions.txt -e ".[lab,slides,dask,dev]"
	.venv-lowest/bin/python -m pytest -m "not local_model"

# Every feature at two sizes. For a few of them: make bench ONLY="evaluate label".
bench: .venv/has-dev
	$(BIN)/python benchmarks/everything.py $(ONLY)

peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -e . -r benchmarks/peers.txt
	.venv-peers/bin/python benchmarks/peers.py
	.venv-peers/bin/python benchmarks/peers.py --latency-ms 200 --in-flight 256 \
		bare_aiohttp workbench phoenix langchain

# On Linux, PyPI's torch brings gigabytes of CUDA. With no NVIDIA card, take the CPU build:
# from the index that pip is set up with if that has one, and otherwise from PyTorch's own.
.venv/has-torch:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	@echo "Installing eval-workbench and PyTorch into .venv (once; about 2 GB on disk, more with CUDA)."
	@$(PYTHON) -m venv .venv
	@if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
		$(PIP) $(CPU_TORCH) 2>/dev/null || \
		$(PIP) torch --index-url https://download.pytorch.org/whl/cpu || \
		echo "No CPU build of PyTorch could be had, so the usual one will be used."; \
	fi
	@touch $@

.venv/has-local: .venv/has-torch pyproject.toml
	@$(PIP) -e ".[local]"
	@touch $@

.venv/has-dev: .venv/has-torch pyproject.toml
	@$(PIP) -e ".[lab,local,slides,speech,piper,dask,dev,sdks]"
	@touch $@ .venv/has-local

.venv/has-docs: pyproject.toml
	@$(PYTHON) -m venv .venv
	@$(PIP) -e ".[docs]"
	@touch $@
