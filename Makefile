PYTHON ?= python3
VENV ?= .venv
# The version that the tests run on. Any from 2.11 will do: make demo TORCH=torch
TORCH ?= torch==2.13.0
# Processes for the tests. With 0 they run in pytest's own.
JOBS ?= 2

.PHONY: demo test lint gpu docs pictures

demo: $(VENV)/.installed
	$(VENV)/bin/streamgeo demo

test: $(VENV)/.test-tools
	$(VENV)/bin/python -m pytest -n $(JOBS) --dist loadfile

# On a machine with a GPU. To add real frames: make gpu FRAMES="drive.zarr scans/"
gpu: $(VENV)/.test-tools
	$(VENV)/bin/python -m pytest -k cuda
	$(VENV)/bin/python -m benchmarks.gpu $(FRAMES)

# The reference of the public names, from their docstrings: open build/reference/index.html.
docs: $(VENV)/.installed
	$(VENV)/bin/pip install --prefer-binary pdoc
	$(VENV)/bin/python docs/reference.py build/reference

# The manual's pictures. They need the viewer extra, the test tools and chromium.
pictures: $(VENV)/.test-tools
	PYTHONPATH=. $(VENV)/bin/python docs/pictures.py

lint: $(VENV)/.lint-tools
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	PYTHONPATH=.:drivers $(VENV)/linter/bin/lint-imports

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --prefer-binary "$(TORCH)"
	$(VENV)/bin/pip install --prefer-binary -e .
	touch $@

$(VENV)/.test-tools: $(VENV)/.installed
	$(VENV)/bin/pip install --prefer-binary -e ".[test]"
	touch $@

# import-linter needs a newer click than ouster-sdk allows, so it lives apart.
$(VENV)/.lint-tools: $(VENV)/.installed
	$(VENV)/bin/pip install ruff mypy
	$(PYTHON) -m venv $(VENV)/linter
	$(VENV)/linter/bin/pip install import-linter
	touch $@
