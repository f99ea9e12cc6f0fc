PYTHON ?= python3
BIN := .venv/bin
OLDEST := 3.11
NEWEST := 3.14
# One thread for each worker: BLAS threads that outnumber the cores spin against each other.
PYTEST = OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(1)/pytest -q --numprocesses=auto --maxprocesses=4 --dist=worksteal $(TESTS)

.PHONY: demo test test-oldest test-newest test-lowest lint site benchmark

demo: .venv/has-core
	$(BIN)/gramsmith demo

test: .venv/has-test
	$(call PYTEST,$(BIN))

# Each has an environment of its own. The Python is the machine's, or else micromamba's, or else one that uv fetches.
test-oldest test-lowest: VERSION = $(OLDEST)
test-newest: VERSION = $(NEWEST)
test-lowest: RESOLUTION = --resolution lowest-direct
test-oldest test-newest test-lowest: $(BIN)/uv
	python=$$($(BIN)/uv python find --system $(VERSION) 2>/dev/null || ls .venv/python$(VERSION)/bin/python 2>/dev/null); \
	if [ -z "$$python" ] && command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/python$(VERSION)" --channel conda-forge python=$(VERSION); \
		python=.venv/python$(VERSION)/bin/python; \
	fi; \
	$(BIN)/uv venv --quiet --clear --python "$${python:-$(VERSION)}" .venv/$@
	$(BIN)/uv pip install --quiet --python .venv/$@ $(RESOLUTION) --editable ".[test]"
	$(call PYTEST,.venv/$@/bin)

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

site: .venv/has-site
	$(BIN)/mkdocs build

benchmark: .venv/has-benchmark
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gramsmith needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet "uv>=0.8"

.venv/has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@
