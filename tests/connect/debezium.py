"""`make test-connect`: PostgreSQL, through the real Debezium connector, into the fused topic."""

import signal
from itertools import islice

import pytest

from tests.connect import customers
from tests.connect.servers import Connect, Postgres, postgres_programs
from tests.kafka.harness import eventually

ROWS = 1500


@pytest.fixture(scope="module")
def postgres():
    if not postgres_programs():
        pytest.skip("This needs PostgreSQL's server programs.")
    server = Postgres()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def connect(kafka, tmp_path_factory):
    server = Connect(tmp_path_factory.mktemp("connect"), kafka)
    yield server
    server.stop()


@pytest.mark.parametrize("form", customers.FORMS)
def test_the_fused_values_end_equal_to_the_table(form, service, postgres, connect, tmp_path):
    table = form.replace("-", "_")
    signals, topic = f"{table}_signals", f"public.{table}"
    postgres.run(
        customers.CREATE.format(table=table)
        + f"create table {signals} (id text primary key, type text, data text);"
        + "".join(customers.insert(table, n, large=n % 5 == 0) for n in range(ROWS))
    )
    service.create_topic(topic, 3, cleanup_policy="compact")
    service.create_topic(f"public.{signals}", 1)
    (tmp_path / "fusion.toml").write_text(customers.config(service.topic(topic), form))
    worker = service.worker("--config", tmp_path / "fusion.toml")
    incremental = {
        "signal.data.collection": f"public.{signals}",
        "incremental.snapshot.chunk.size": 100,
    }
    connect.capture(
        service.name, postgres, [table, signals], customers.FORMS[form][0] | incremental
    )

    def agrees():
        fused = {key: values for key, values in service.values().items() if values is not None}
        expected = customers.entities(postgres, table)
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
