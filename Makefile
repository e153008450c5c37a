PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: install reproduce real-reports test quick lint lab pins

install: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[test]"
	touch $@

# Pass options through ARGS, for example: make reproduce ARGS="-p dataset scenes.jsonl"
reproduce: $(READY)
	$(BIN)/mixlab reproduce --fetch $(ARGS)

# DATA is the folder of outside data that data/README.md describes.
real-reports: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" benchmarks/real_reports.sh "$(DATA)"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A file's tests share servers and models, so each file stays on one worker, and each worker on one core.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test: lint
	$(PYTEST) $(ARGS)

quick: $(READY)
	$(PYTEST) -m "not slow" $(ARGS)

lab: $(READY)
	$(BIN)/jupyter lab notebooks $(ARGS)

# Record the versions installed now as the tested ones. Build tags such as +cpu exist on few indexes.
pins:
	{ echo "# Tested versions. Regenerate with: make pins"; \
	  $(BIN)/python -m pip list --format=freeze --exclude mixlab --exclude pip --exclude setuptools | sed 's/+.*//'; \
	} > constraints.txt
