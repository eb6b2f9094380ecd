# Every target sets up the virtual environment that it needs, from the pins in requirements/.
PYTHON ?= python3
DATA ?= ../shared/data
BIN = .venv/bin

.PHONY: demo test lint docs validate check-release pins

demo: .venv-demo/ready
	.venv-demo/bin/outskirts demo --out demo --overwrite

test: .venv/ready
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/ready
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs build/docs

# The checks on real data. Add -j2 to run two at a time.
CHECKS = boundary classifiers populations members orbits planted members_real pytorch
.PHONY: $(CHECKS:%=validate-%)
validate: $(CHECKS:%=validate-%)

$(addprefix validate-,$(filter-out pytorch,$(CHECKS))): validate-%: .venv/ready
	$(BIN)/python -m validation.$* $(DATA)

validate-pytorch: .venv/torch
	$(BIN)/python -m validation.pytorch

# A wheel and a git install outside the checkout, the manual's examples, and reports in Chromium.
check-release: .venv/ready
	$(BIN)/python -m validation.release

# Needs uv.
COMPILE = uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pins:
	$(COMPILE) pyproject.toml --all-extras --group dev -o requirements/dev.txt
	$(COMPILE) pyproject.toml -c requirements/dev.txt -o requirements/run.txt

.venv-demo/ready: requirements/run.txt pyproject.toml
.venv/ready: requirements/dev.txt pyproject.toml
.venv-demo/ready .venv/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $(filter %.txt,$^) -e .
	touch $@

.venv/torch: requirements/torch.txt .venv/ready
	$(BIN)/pip install --quiet -r $<
	touch $@
