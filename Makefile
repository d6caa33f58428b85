PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
IMAGE_LOCK := service/migwarden/image/requirements.txt
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --generate-hashes --python-version 3.11 \
	--custom-compile-command 'make lock'

.PHONY: demo install test test-fast test-kind golden lint image bench soak lock

demo: $(INSTALLED)
	@$(BIN)/migwarden sandbox demo --policy infra/policy.yaml $(ARGS)

install: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/pytest $(ARGS)

# All that needs no cluster, build or download. Fuzz and property tests get fewer examples than in `test`.
test-fast: $(INSTALLED)
	MIGWARDEN_FUZZ_SEEDS=1 $(BIN)/pytest -q -m 'not slow and not kind' --hypothesis-profile quick \
		--numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

test-kind: $(INSTALLED)
	$(BIN)/pytest -m kind -rP tests/kind $(ARGS)

# Rewrites what tests/render/test_golden.py expects.
golden: $(INSTALLED)
	$(BIN)/pytest -q tests/render/test_golden.py --update-golden

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

image: $(INSTALLED)
	$(BIN)/migwarden image $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m bench $(ARGS)

soak: $(INSTALLED)
	MIGWARDEN_FUZZ_SEEDS=30 $(BIN)/pytest -q tests/admission/test_fuzz.py tests/admission/test_locks_and_budgets.py
	MIGWARDEN_FUZZ_SEEDS=30 $(BIN)/pytest -q tests/policy/test_include.py tests/reports/test_excerpt.py tests/cli/test_diff.py \
		tests/reports/test_report.py -m "not slow"
	MIGWARDEN_FUZZ_SEEDS=200 $(BIN)/pytest -q tests/ledger/test_model.py tests/plan/test_against_brute_force.py
	MIGWARDEN_FUZZ_SEEDS=30 $(BIN)/pytest -q tests/server/test_dra.py -k never_exceed
	MIGWARDEN_MANIFESTS=2000 $(BIN)/pytest -q tests/check/test_agreement.py -k random_manifests
	MIGWARDEN_FUZZ_SEEDS=30 $(BIN)/pytest -q tests/console/test_interleaving.py
	MIGWARDEN_FUZZ_SEEDS=30 $(BIN)/pytest -q tests/controller/test_repairs.py tests/deploy/test_changes.py -k "each_edit or any_order"
	$(BIN)/python -m bench.soak $(ARGS)

# The image's lock has no markers, because pip would judge them by the machine that builds it.
lock: $(INSTALLED)
	$(COMPILE) --universal --all-extras --group dev --output-file requirements.txt $(ARGS)
	echo kubernetes-validate | $(COMPILE) --excludes - --python-platform linux --constraints requirements.txt \
		--no-annotate --output-file $(IMAGE_LOCK)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv

$(INSTALLED): requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --require-hashes -r requirements.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
	@touch $@
