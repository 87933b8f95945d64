# Thin wrappers around uv, which is fetched into .tools/ if it is missing.
UV := $(shell uv --version >/dev/null 2>&1 && command -v uv || echo .tools/bin/uv)
# uv cannot see a Python 3.12 that pyenv holds but has not selected.
PYTHON := $(or $(lastword $(wildcard $(HOME)/.pyenv/versions/3.12*/bin/python)),3.12)

.PHONY: demo test lint gpu-check install

demo: install
	.venv/bin/qoil-pipeline run lift-wide

test: install
	.venv/bin/pytest --numprocesses=2 --dist=worksteal

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

gpu-check: install
	.venv/bin/python -m benchmarks.gpu_check

install: $(UV)
	$(UV) sync --python $(PYTHON)

.tools/bin/uv:
	python3 -m pip install --quiet --target .tools uv \
		|| curl -LsSf https://astral.sh/uv/install.sh | env UV_UNMANAGED_INSTALL=.tools/bin sh
