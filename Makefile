PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check \
	--constraint requirements.lock --editable
# pip does this for every install but an editable one.
COMPILE := $(BIN)/python -m compileall -q stream_fusion
# These start brokers of their own, or wait for long.
SLOW := backup erasure erasure_slow health input_topics learning mistakes runs
SLOW += security soak three_brokers topics upgrade
SLOW := $(SLOW:%=tests/kafka/test_%.py)

.PHONY: install demo kafka lint test test-connect test-slow test-install test-splink test-web dashboards soak bench
.PHONY: test-image test-kubernetes lock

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
	$(BIN)/pytest -n 2 --dist loadfile $(SLOW:%=--ignore %) --ignore tests/resolution/splink_runs.py \
		--ignore tests/browser

test-connect: .venv/installed-dev
	$(BIN)/pytest $(foreach name,pipeline debezium schema_registry,tests/connect/$(name).py)

test-slow: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile $(SLOW)

test-install: .venv/installed-dev
	$(BIN)/pytest tests/deploy/installs.py

test-image: .venv/installed-dev
	$(BIN)/pytest tests/deploy/image.py

test-kubernetes: .venv/installed-dev
	$(BIN)/pytest tests/deploy/api_server.py

test-splink: .venv/installed-splink
	$(BIN)/pytest tests/resolution/splink_runs.py

test-web: .venv/installed-browser
	$(BIN)/pytest tests/browser

dashboards: .venv/installed-dev
	$(BIN)/python -m deploy.grafana.build

soak: .venv/installed-dev
	$(BIN)/python -m tests.kafka.soak $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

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

.venv/installed-splink: .venv/installed-dev
	@$(INSTALL) '.[splink]'
	@touch $@

.venv/installed-browser: .venv/installed-dev
	@$(INSTALL) '.[browser]'
	@npm install --silent --ignore-scripts --no-audit --prefix .venv/axe axe-core@4.14.1
	@touch $@
