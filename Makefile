PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check \
	--constraint requirements.lock --editable
# pip does this for every install but an editable one.
COMPILE := $(BIN)/python -m compileall -q stream_fusion
PYTEST := $(BIN)/pytest -n 2 --dist loadfile
# The markers, from pyproject.toml, that have targets of their own.
SEPARATE := slow or browser or connect or image or install or kubernetes or splink

.PHONY: install demo kafka lint test test-connect test-slow test-install test-splink test-web dashboards soak bench
.PHONY: test-quick test-image test-kubernetes lock accuracy docs

install: .venv/installed

demo: install
	@$(BIN)/stream-fusion demo

kafka:
	@$(PYTHON) deploy/kafka/local_kafka.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) -m 'not ($(SEPARATE))'

test-quick: .venv/installed-dev
	$(PYTEST) -m 'not (kafka or long or $(SEPARATE))'

test-connect: .venv/installed-dev
	$(BIN)/pytest -m connect

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

test-install: .venv/installed-dev
	$(BIN)/pytest -m install

test-image: .venv/installed-dev
	$(BIN)/pytest -m image

test-kubernetes: .venv/installed-dev
	$(BIN)/pytest -m kubernetes

test-splink: .venv/installed-splink
	$(BIN)/pytest -m splink

test-web: .venv/installed-browser
	$(BIN)/pytest -m browser

dashboards: .venv/installed-dev
	$(BIN)/python -m deploy.grafana.build

docs: .venv/installed
	$(BIN)/python -m docs.generate

soak: .venv/installed-dev
	$(BIN)/python -m tests.support.kafka.soak $(ARGS)

bench: .venv/installed-dev .venv/installed-peers
	$(BIN)/python -m benchmarks $(ARGS)

accuracy: .venv/installed
	$(if $(DATA),,$(error Name a folder of labelled data sets: make accuracy DATA=path))
	@$(BIN)/python -m benchmarks.accuracy "$(DATA)" $(ARGS)

lock: | $(BIN)/python # ARGS=--upgrade moves to the newest releases.
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --output-file requirements.lock $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	@echo 'Installing into .venv, which takes a minute.'
	@$(INSTALL) .
	@$(COMPILE)
	@touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	@echo 'Installing into .venv, which takes a minute.'
	@$(INSTALL) '.[dev]'
	@$(COMPILE)
	@touch $@ .venv/installed

# The benchmarks' peers need other versions of our libraries.
.venv/installed-peers: benchmarks/peers.txt | $(BIN)/python
	$(PYTHON) -m venv .venv/peers
	@.venv/peers/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

.venv/installed-splink: .venv/installed-dev
	@$(INSTALL) '.[splink]'
	@touch $@

.venv/installed-browser: .venv/installed-dev
	@$(INSTALL) '.[browser]'
	@npm install --silent --ignore-scripts --no-audit --prefix .venv/axe axe-core@4.14.1
	@touch $@
