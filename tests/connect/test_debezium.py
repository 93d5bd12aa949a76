"""`make test-connect`: PostgreSQL, through the real Debezium connector, into the fused topic."""

import signal
from itertools import islice

import pytest

from tests.support.connect import columns, customers
from tests.support.kafka.harness import eventually

pytestmark = pytest.mark.connect

ROWS = 1500


@pytest.mark.parametrize("form", customers.LIVE_FORMS)
def test_the_fused_values_end_equal_to_the_table(form, service, postgres, connect, own_worker):
    table = form.replace("-", "_")
    signals, topic = f"{table}_signals", f"public.{table}"
    postgres.run(
        customers.CREATE.format(table=table)
        + f"create table {signals} (id text primary key, type text, data text);"
        + "".join(customers.insert(table, n, large=n % 5 == 0) for n in range(ROWS))
    )
    service.create_topic(topic, 3, cleanup_policy="compact")
    service.create_topic(f"public.{signals}", 1)
    worker = own_worker(customers.config(service.topic(topic), form))
    incremental = {
        "signal.data.collection": f"public.{signals}",
        "incremental.snapshot.chunk.size": 100,
    }
    connect.capture(service.name, [table, signals], customers.LIVE_FORMS[form][0] | incremental)

    def agrees():
        fused = {key: values for key, values in service.values().items() if values is not None}
        expected = customers.published(customers.entities(postgres, table))
        wrong = [key for key in fused | expected if fused.get(key) != expected.get(key)]
        assert not wrong, f"{len(wrong)} differ, such as {wrong[:3]}.\n{worker.log}"

    def has_read(marker):
        postgres.run(customers.insert(table, marker))
        eventually(lambda: f"c{marker}-Oslo" in service.values())

    eventually(agrees)

    # A second snapshot, which the connector takes in chunks while the rows change.
    request = f'{{"data-collections": ["{topic}"]}}'
    postgres.run(f"insert into {signals} values ('again', 'execute-snapshot', '{request}')")
    statements = customers.changes(table, ROWS, seed=1)
    chunks = f"select count(*) from {signals} where type = 'snapshot-window-close'"
    for number in range(200):
        postgres.run(" select pg_sleep(0.002);".join(islice(statements, 100)))
        if number == 3:
            worker.stop(signal.SIGKILL)
            worker.start()
        if number >= 10 and int(postgres.run(chunks)) >= ROWS // 100:
            break
    else:
        pytest.fail(f"The snapshot did not end.\n{connect.log.read_text()[-3000:]}")

    has_read(-2)
    eventually(service.drained)
    eventually(agrees, 30)
    assert service.dead_letters() == []
    connect.remove(service.name)


def agree(service, expected):
    def check():
        fused = {key: values for key, values in service.values().items() if values is not None}
        assert fused == expected, service.workers[0].log

    eventually(check)


@pytest.mark.parametrize("form", columns.FORMS)
def test_every_type_is_readable(form, service, postgres, connect, own_worker):
    table, (theirs, ours) = f"types_{form}", columns.FORMS[form]
    postgres.run(columns.create(table) + columns.insert(table, 1))
    worker = own_worker(topic_config(service, table, **ours))
    connect.capture(service.name, [table], theirs)
    postgres.run(columns.insert(table, 2))
    agree(service, dict.fromkeys(("c1", "c2"), columns.expected(form)))
    assert service.dead_letters() == []
    assert "On the connector" not in worker.log
    connect.remove(service.name)


def topic_config(service, table, **settings):
    settings |= {"topic": service.topic(f"public.{table}"), "source": "crm", "format": "debezium"}
    return customers.topics_toml(settings)


def test_a_truncate_deletes_the_earlier_rows_and_no_later_one(
    service, postgres, connect, own_worker
):
    def load(first, last, city):
        rows = f"select n, 'c' || n, '{city}' from generate_series({first}, {last}) n"
        return f"insert into reloaded {rows};"

    postgres.run("create table reloaded (id int primary key, cluster_id text, city text);")
    postgres.run(load(1, 3000, "Oslo"))
    config = topic_config(service, "reloaded", encoding="avro")
    first, _ = own_worker(config), own_worker(config)
    connect.capture(service.name, ["reloaded"], {})
    eventually(lambda: len(service.values()) == 3000)
    # Many of these rows reach other partitions in the same millisecond as the truncate.
    for turn in range(20):
        postgres.run(f"begin; truncate reloaded; {load(turn * 10, turn * 10 + 99, turn)} end;")
        if turn == 10:
            first.stop(signal.SIGKILL)
    agree(service, {f"c{number}": {"city": "19"} for number in range(190, 290)})
    postgres.run("truncate reloaded")
    agree(service, {})
    assert service.dead_letters() == []
    connect.remove(service.name)


def test_a_connector_with_debeziums_defaults_is_told_what_to_set(
    service, postgres, connect, own_worker
):
    postgres.run(
        "create table careless (id int primary key, cluster_id text, status text default 'new',"
        "  sums numeric(9, 2)[]); alter table careless alter sums set storage external;"
    )
    worker = own_worker(topic_config(service, "careless"))
    connect.capture(service.name, ["careless"], customers.AS_JSON | {"skipped.operations": None})
    row = "insert into careless select 1, 'c', null, array_agg(n) from generate_series(1, 999) n;"
    postgres.run(f"{row} update careless set cluster_id = 'd'; truncate careless; {row}")
    for advice in "replace.null.with.default=false", "IDENTITY FULL", "skipped.operations=none":
        eventually(lambda advice=advice: advice in worker.log)
    connect.remove(service.name)
