"""Runs the PostgreSQL tutorial with the shipped files and the real parts."""

import csv
import json
import signal

import pytest

from tests.support.connect.servers import SHIPPED
from tests.support.kafka.harness import Service, eventually, run

pytestmark = pytest.mark.connect

RECORDS = """
select 'crm' as source, id as record_id, jsonb_build_object(
    'name', name, 'born', born, 'city', address -> 'city', 'status', status) as values from crm
union all select 'billing', id, to_jsonb(billing) - 'id' from billing
"""
# Generated customers, of whom each second one is in both tables.
MORE = """
insert into crm select n, 'Customer ' || n, date '1950-01-01' + n * 7,
    jsonb_build_object('city', 'Town ' || n % 13), (array['active', 'paused', null])[n % 3 + 1]
from generate_series(100, 699) n;
insert into billing select n, 'C. ' || n, null, nullif('Town ' || n % 7, 'Town 0'), n * 1.25
from generate_series(100, 699, 2) n;
"""


class Pipeline:
    def __init__(self, service, postgres, connect, folder):
        self.service, self.postgres, self.connect, self.folder = service, postgres, connect, folder
        self.config, self.run_file = folder / "fusion.toml", folder / "clusters.csv"
        self.config.write_text((SHIPPED / "fusion.toml").read_text())
        service.options += ["--config", self.config]
        _, *rows = csv.reader((SHIPPED / "clusters.csv").read_text().splitlines())
        self.clusters = {(source, int(number)): name for name, source, number in rows}

    def send_clusters(self):
        present = {(row["source"], row["record_id"]) for row in self.postgres.rows(RECORDS)}
        crosswalk = self.service.crosswalk
        eventually(lambda: len(crosswalk()) == len(present))
        rows = [f"{self.clusters[record]},{record[0]},{record[1]}\n" for record in sorted(present)]
        self.run_file.write_text("cluster_id,source,record_id\n" + "".join(rows))
        self.service.run("send-clusters", self.run_file)

    def fused_from_files(self):
        """The service's output lends only its ids."""
        records, previous, out = (self.folder / f"{name}.jsonl" for name in ("in", "ids", "out"))
        records.write_text("\n".join(map(json.dumps, self.postgres.rows(RECORDS))))
        previous.write_text(self.service.run("tail", "--latest").stdout)
        identity = "--clusters", self.run_file, "--previous", previous
        run("fuse", records, *identity, "--config", self.config, "--out", out)
        lines = map(json.loads, out.read_text().splitlines())
        return {line["cluster_id"]: line["values"] for line in lines}

    def table(self):
        rows = self.postgres.rows("select * from customers")
        return {
            row.pop("cluster_id"): {name: value for name, value in row.items() if value is not None}
            for row in rows
        }

    def agreed_table(self):
        def check():
            logs = self.connect.log.read_text()[-3000:] + self.service.workers[-1].log
            assert self.postgres.run("select to_regclass('customers')").strip(), logs
            table = self.table()
            assert table == self.fused_from_files(), logs
            return table

        return eventually(check)


class Named(Service):
    def __init__(self, broker, folder):
        super().__init__(broker, folder)
        self.name, self.options = "tables", ["--broker", broker, "--name", "tables"]

    def crosswalk(self):
        rows = {message.key(): message.value() for message in self.read("crosswalk")}
        return [row for row in rows.values() if row]


def test_the_third_table_equals_fuse(kafka, postgres, registry, connect, tmp_path, request):
    request.addfinalizer((service := Named(kafka, tmp_path)).close)
    pipeline = Pipeline(service, postgres, connect, tmp_path)
    connect.wait_for_stream("debezium")
    options = "--schema-registry", registry.confluent_url
    workers = [service.worker(*options).ready() for _ in range(2)]

    pipeline.send_clusters()
    first = {row["name"]: (name, row) for name, row in pipeline.agreed_table().items()}
    manual = (SHIPPED.parents[1] / "docs/tutorials/postgresql.md").read_text()
    for _, row in first.values():
        cells = (row.get(name, "") for name in ("name", "born", "city", "status", "balance"))
        assert f"| {' | '.join(map(str, cells))} |".replace("  ", " ") in manual
    assert len(first) == 4

    postgres.run(MORE)
    for number in range(100, 700):
        pipeline.clusters |= {(source, number): f"n{number}" for source in ("crm", "billing")}
    pipeline.send_clusters()
    for turn in range(10):
        postgres.run(
            f"update billing set balance = balance + 1, city = null where id % 10 = {turn} "
            f"and id > 400; update crm set born = born + 1 where id % 10 = {turn};"
        )
        if turn == 4:
            workers[0].stop(signal.SIGKILL)
    assert len(pipeline.agreed_table()) == 604

    postgres.run(
        "alter table billing add tier text; update billing set tier = 'gold' where id < 200"
    )
    text = pipeline.config.read_text()
    pipeline.config.write_text(text.replace('"balance"]', '"balance", "tier"]'))
    workers[1].stop()
    workers[0].start()

    postgres.run("delete from crm where id in (2, 101); delete from billing where id in (2, 100)")
    pipeline.clusters["billing", 3] = "cy"
    pipeline.send_clusters()
    last = pipeline.agreed_table()
    assert len(last) == 601
    assert last[first["Ada Example"][0]]["tier"] == "gold"
    assert first["Ben Sample"][0] not in last
    names = "Cy Specimen", "C. Specimen"  # They are equally long, so `longest` may give either.
    (merged,) = (last[first[name][0]] for name in names if first[name][0] in last)
    assert (merged["name"] in names, merged["city"], merged["balance"]) == (True, "Hamar", -7.25)

    postgres.run("truncate billing")
    assert {"balance", "tier"}.isdisjoint(set().union(*pipeline.agreed_table().values()))

    types = "select data_type from information_schema.columns where table_name = 'customers'"
    assert set(postgres.run(types).splitlines()) == {"text", "date", "double precision"}
    assert json.loads(registry.ask("GET", "/subjects/tables.golden-value/versions")) == [1, 2]
    assert service.dead_letters() == []
    assert "On the connector" not in "".join(worker.log for worker in workers)
