# Thin wrappers around uv, which is fetched into .tools/ if it is missing.
UV := $(shell uv --version >/dev/null 2>&1 && command -v uv || echo .tools/bin/uv)
# LeRobot's motor bus has no Linux build past Python 3.13, so rigs and their tests get an environment of their own.
# uv cannot see a Python that pyenv holds but has not selected.
RIG_PYTHON := $(or $(lastword $(wildcard $(HOME)/.pyenv/versions/3.13*/bin/python)),3.13)

.PHONY: demo test test-main test-rig lint gpu-check install install-rig

demo: install
	.venv/bin/qoil-pipeline run lift-wide

# The rig's tests spend much of their time waiting for the clock, so they run beside the others.
test: install install-rig
	$(MAKE) --jobs=2 --keep-going --output-sync test-main test-rig

test-main:
	.venv/bin/pytest --numprocesses=2 --dist=worksteal --ignore=tests/pipeline/rig

test-rig:
	.venv-rig/bin/pytest -p no:cacheprovider tests/pipeline/rig

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

gpu-check: install
	.venv/bin/python -m benchmarks.gpu_check

install: $(UV)
	$(UV) sync

install-rig: $(UV)
	UV_PROJECT_ENVIRONMENT=.venv-rig $(UV) sync --python $(RIG_PYTHON) --no-dev --group rig

.tools/bin/uv:
	python3 -m pip install --quiet --target .tools uv \
		|| curl -LsSf https://astral.sh/uv/install.sh | env UV_UNMANAGED_INSTALL=.tools/bin sh
