# The Python package, and the checks of all Python in the repository.

PYTHON_TOOLS = $$(scripts/conda-env python-tools python=3.12 ruff mypy numpy scipy scipy-stubs optuna pytest python-build hatchling pip)/bin

.PHONY: lint-python wheel test-python

lint-python:
	scripts/lint-python $(PYTHON_TOOLS)

# This makes the sdist, and the wheel from that. GOOS and GOARCH choose another platform.
wheel:
	rm -rf bin/wheel
	$(PYTHON_TOOLS)/python -m build --no-isolation --outdir bin/wheel python

test-python: wheel
	scripts/check-wheel $(PYTHON_TOOLS)/python bin/wheel/*.whl bin/wheel/*.tar.gz README.md docs/python.md
