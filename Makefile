# Needs Python 3.11+, Node 20+ and make. Pass options in ARGS: make run ARGS="--port 9000"
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header \
	--no-annotate pyproject.toml --all-extras
FRAMEWORKS := .peers/frameworks
ASSETS := frontend/static/dist/.built

# Without bytecode, each of the server's processes would compile the whole project as it starts.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-postgres test-frameworks test-live setup lint format bench lock wheel npm-package

run: .venv/.server $(ASSETS)
	@exec $(BIN)/ondol-server serve $(ARGS)

# Three processes keep two cores busy, since many tests wait for a server. Reordered by their number of tests,
# the slowest files would come last.
test: setup
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# The tests that depend on the database or the broker, on a throwaway PostgreSQL and Redis: see tests/conftest.py.
test-postgres: setup
	$(BIN)/python -m tests.support.services $(MAKE) test ARGS="-m postgres --ignore tests/engine --ignore tests/integration --ignore tests/typescript --ignore-glob '*_in_browser.py' $(ARGS)"

# The recipes of docs/frameworks.md with every framework. `make test` runs those of Pydantic AI.
test-frameworks: $(FRAMEWORKS)/.installed $(ASSETS)
	FRAMEWORKS=1 $(FRAMEWORKS)/bin/pytest tests/frameworks $(ARGS)

# Spends up to $0.25 with each provider whose key is in the environment. See docs/live-test.md.
test-live: setup
	LIVE=1 $(BIN)/pytest tests/live/test_providers.py -rs --tb=short $(ARGS)

setup: .venv/.dev $(ASSETS) typescript/node_modules/.package-lock.json

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	npm run --silent check
	$(BIN)/ondol-server check --fail-level WARNING
	$(BIN)/ondol-server makemigrations --check --dry-run

format: setup
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/python typescript/write_schema.py

bench: setup npm-package
	$(BIN)/python -m benchmarks.render
	$(BIN)/python -m benchmarks.footprint
	$(BIN)/python -m benchmarks.run
	$(BIN)/python -m benchmarks.client
	$(BIN)/python -m benchmarks.instrument
	$(BIN)/python -m benchmarks.typescript
	$(BIN)/python -m benchmarks.canary
	$(BIN)/python -m benchmarks.intake
	$(BIN)/python -m benchmarks.conversations
	$(BIN)/python -m benchmarks.usage
	$(BIN)/python -m benchmarks.upgrade
	$(BIN)/python -m benchmarks.warming $(ARRIVALS)
	$(BIN)/python -m benchmarks.guard $(ARRIVALS)
	$(BIN)/python -m benchmarks.guard_server
	$(BIN)/python -m benchmarks.neighbours
	$(BIN)/python -m benchmarks.compiled
	$(BIN)/python -m benchmarks.lint
	$(BIN)/python -m benchmarks.editor
	$(BIN)/python -m benchmarks.audit
	$(BIN)/python -m benchmarks.soak

# Run it after changing dependencies. ARGS=--upgrade also moves the pins forward.
lock: .venv/.dev
	$(LOCK) --group build --group dev --output-file requirements/dev.txt $(ARGS)
	$(LOCK) --group build --constraint requirements/dev.txt --output-file requirements/server.txt $(ARGS)
	$(LOCK) --group build --group dev --group frameworks --output-file requirements/frameworks.txt $(ARGS)
	npm install --package-lock-only
	cd typescript && npm install --package-lock-only

wheel: .venv/.dev
	$(BIN)/python -m build --no-isolation --wheel --outdir dist .
	$(BIN)/python -m build --no-isolation --wheel --outdir dist engine

npm-package: node_modules/.package-lock.json
	@mkdir -p dist
	cd typescript && npm pack --silent --pack-destination ../dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Ondol needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.server: requirements/server.txt pyproject.toml | $(BIN)/python
	@echo "Installing Python packages into .venv"
	@$(PIP) --require-hashes --requirement $<
	@$(PIP) --no-build-isolation --editable .
	@touch $@

.venv/.dev: requirements/dev.txt .venv/.server
	@echo "Installing development tools into .venv"
	@$(PIP) --require-hashes --requirement $<
	@touch $@

$(FRAMEWORKS)/.installed: requirements/frameworks.txt .venv/.dev
	@echo "Installing the frameworks into $(FRAMEWORKS)"
	@$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FRAMEWORKS)
	@$(BIN)/uv pip install --quiet --python $(FRAMEWORKS) --no-deps --require-hashes --requirement $<
	@$(BIN)/uv pip install --quiet --python $(FRAMEWORKS) --no-deps --no-build-isolation --editable .
	@touch $@

node_modules/.package-lock.json: package-lock.json
	@command -v npm >/dev/null || { echo "Ondol needs Node 20 or later to build its pages."; exit 1; }
	npm ci --include=dev

# The SDKs that the TypeScript client is tested with.
typescript/node_modules/.package-lock.json: typescript/package-lock.json
	cd typescript && npm ci --include=dev

$(ASSETS): node_modules/.package-lock.json frontend/build.js $(shell find frontend/assets)
	npm run --silent build
	@touch $@
