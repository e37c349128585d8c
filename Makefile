PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
SOURCES := pyproject.toml setup.py $(wildcard shared/kinetab_runtime/layout.py shared/kinetab_runtime/kernels/*.py) \
	$(shell find host -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')

.PHONY: demo test lint bench board native tools

demo: $(INSTALLED)
	$(BIN)/kinetab demo

# Each worker has one core, and many tests start Python anew.
test: tools
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --dist worksteal $(ARGS)

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m tools.board.typecheck

bench: tools
	$(BIN)/python -m tools.bench $(NAME)

board: tools
	$(BIN)/python -m tools.board $(if $(RECORDING),"$(RECORDING)")

native: tools
	$(BIN)/python -m tools.native

# The emulators, the cross compilers and MicroPython. Tests skip, and say why, for any that cannot be installed.
tools: .venv/developing
	@$(BIN)/python -m tools.install

.venv/developing: pyproject.toml | $(INSTALLED)
	$(BIN)/python -m pip install --quiet --group dev
	touch $@

$(INSTALLED): $(SOURCES)
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@
