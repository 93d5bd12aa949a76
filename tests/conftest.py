import os
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from deploy.kafka.local_kafka import LocalKafka, free_port, missing_tool
from tests.support.kafka.harness import Service

# These need packages that only their own targets of the Makefile install.
OPTIONAL = {"playwright": "browser", "splink": "resolution/test_splink.py"}
collect_ignore = ["support", *(path for name, path in OPTIONAL.items() if not find_spec(name))]

PROMPT_CLEANING = {
    "log.initial.task.delay.ms": 1000,
    "log.retention.check.interval.ms": 1000,
    "log.cleaner.backoff.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if "kafka_tools" in item.fixturenames:
        item.add_marker("kafka")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skip is a failure: every tool that a test needs is installed there."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def kafka_tools():
    if problem := missing_tool():
        pytest.skip(problem)


@pytest.fixture(scope="session")
def kafka(kafka_tools, tmp_path_factory):
    """The address of a real broker that the tests share, and must not break."""
    broker = LocalKafka(tmp_path_factory.mktemp("kafka"), free_port(), PROMPT_CLEANING)
    broker.start()
    yield broker.address
    broker.stop()


@pytest.fixture
def service(kafka, tmp_path):
    service = Service(kafka, tmp_path)
    yield service
    service.close()
