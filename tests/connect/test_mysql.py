"""`make test-connect`: MySQL, through the real Debezium connector, into the fused topic."""

import time
from itertools import islice

import pytest

from tests.support.connect import mysql as tables
from tests.support.connect.customers import NO_SCHEMAS, topics_toml
from tests.support.connect.servers import shipped
from tests.support.kafka.harness import eventually
from tests.support.verifier import crosswalk_of

pytestmark = pytest.mark.connect

ROWS = 1500


@pytest.fixture(scope="module")
def mysql(servers, tmp_path_factory):
    if not tables.has_programs():
        pytest.skip("This needs mysqld and mysql on the PATH: see .ci/run.")
    server = servers(tables.MySql(tmp_path_factory.mktemp("mysql")))
    server.set_up()
    return server


@pytest.fixture
def capture(service, mysql, connect):
    """Starts the shipped connector for a table, whose topic is then `<name>.shop.<table>`."""

    def start(table, settings):
        own = {
            "database.port": mysql.port,
            "topic.prefix": service.name,
            "schema.history.internal.kafka.topic": service.topic("history"),
            "table.include.list": table,
            "poll.interval.ms": 50,
        }
        connect.start(service.name, shipped("mysql-source") | own | settings)

    yield start
    connect.remove(service.name)


def topic(service, table, **settings):
    service.create_topic(f"shop.{table}", 3)
    return {
        "topic": service.topic(f"shop.{table}"),
        "source": table,
        "format": "debezium",
    } | settings


def live(service):
    return {name: values for name, values in service.values().items() if values is not None}


def test_the_fused_values_end_equal_to_the_tables(service, mysql, connect, capture, own_worker):
    mysql.run(tables.CREATE_CUSTOMERS + tables.insert_customers(range(ROWS), "Oslo"))
    mysql.run(tables.CREATE_TYPED + tables.insert_typed(1))
    topics = (topic(service, table, encoding="avro") for table in ("customers", "typed"))
    worker = own_worker(topics_toml(*topics))
    capture("shop.customers,shop.typed", {})

    # The rows change from before the snapshot until the connector reads the log.
    statements, deadline = tables.changes(ROWS, seed=1), time.monotonic() + 180
    while "Binlog Dump" not in mysql.run("show processlist"):
        assert time.monotonic() < deadline, connect.log.read_text()[-3000:]
        mysql.run(" do sleep(0.01);".join(islice(statements, 20)))
    mysql.run("".join(islice(statements, 200)) + tables.insert_typed(2))
    typed = dict.fromkeys(("typed-1", "typed-2"), tables.TYPED_VALUES)

    def agrees():
        rows = tables.customers(mysql)
        expected = {name: values for name, (_, values) in rows.items()} | typed
        assert live(service) == expected, worker.log
        crosswalk = crosswalk_of((m.key(), m.value()) for m in service.read("crosswalk"))
        ids = {name: key for (source, key), name in crosswalk.items() if source == "customers"}
        assert ids == {name: key for name, (key, _) in rows.items()}

    eventually(agrees)

    # The log's times are whole seconds, so only its positions order these across partitions.
    for turn in range(20):
        reload = tables.insert_customers(range(turn * 10, turn * 10 + 100), turn)
        mysql.run(f"truncate customers; {'flush binary logs;' * (turn % 2)} {reload}")
    eventually(agrees)
    mysql.run("truncate customers")
    eventually(agrees)
    assert service.dead_letters() == []
    assert "On the connector" not in worker.log


def test_without_schemas_the_worker_waits_for_types(service, mysql, capture, own_worker):
    mysql.run("drop table if exists typed;" + tables.CREATE_TYPED + tables.insert_typed(1))
    settings = topic(service, "typed")
    worker = own_worker(topics_toml(settings))
    capture("shop.typed", NO_SCHEMAS | {"value.converter.replace.null.with.default": "false"})
    eventually(lambda: 'born = "days"' in worker.get("/ready")[1])
    assert (worker.get("/ready")[0], worker.get("/live")[0]) == (503, 200)
    assert worker.log.count('born = "days"') == 1
    assert (service.values(), worker.stop()) == ({}, 0)

    own_worker(topics_toml(settings | {"types": tables.DECLARED_TYPES | {"id": "decimal(0)"}}))
    mysql.run(tables.insert_typed(2) + tables.insert_typed(3) + "delete from typed where id = 3;")
    mysql.run(tables.insert_typed(4))
    expected = dict.fromkeys(("typed-1", "typed-2", "typed-4"), tables.TYPED_VALUES)

    def agrees():
        assert live(service) == expected

    eventually(agrees)
    assert service.dead_letters() == []
