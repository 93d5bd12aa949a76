"""A changed config, a sign-out and a restored broker, on real Kafka."""

import json
import shutil
import signal
from contextlib import closing

import pytest

from deploy.kafka.local_kafka import LocalKafka, free_port
from tests.support.kafka.harness import Service, eventually, record
from tests.support.server import TOKEN, Server

SECRET = "zqxjkv"
BEFORE = """
facts.attributes.paid = "salary"
sources.trial.ignore = true
"""
AFTER = """
facts.attributes.paid = "salary"
attributes.salary.ignore = true
attributes.ssn_no.ignore = true
sources.leads.ignore = true
"""


@pytest.mark.slow
def test_what_the_workers_ignore_is_hidden_from_all_that_lacks_their_config(service, tmp_path):
    (config := tmp_path / "fusion.toml").write_text(BEFORE)
    worker = service.worker("--config", config)
    with closing(Server(service)) as server:
        worker.ready()
        service.produce(
            "records",
            record("a", 1, city="Oslo", ssn="1", salary=f"{SECRET}1"),
            record("a", 2, "erp", city="Oslo", salary=f"{SECRET}2"),
            record("a", 3, "leads", city=f"{SECRET}3"),
            record("lead", 5, "leads", city=SECRET),
            record("tried", 4, "trial", city="Bodø"),
            {"values": {"city": "Molde", "salary": SECRET}},
        )
        service.produce("overrides", {"cluster_id": "a", "attribute": "salary", "value": SECRET})
        paid = {"subject": "a", "relation": "paid", "object": SECRET, "extractor": "e"}
        service.produce("facts", paid)
        server.expect("a", {"city": "Oslo", "ssn": "1", "salary": SECRET})
        eventually(lambda: bool(server.get("/api/entity", cluster_id="a").json["facts"]))

        worker.stop()
        config.write_text(AFTER)
        worker.options = [*worker.options, "--allow-config-change"]
        worker.start()
        service.expect({"a": {"city": "Oslo", "ssn": "1"}, "tried": {"city": "Bodø"}, "lead": None})
        assert SECRET not in json.dumps(service.fused())
        eventually(lambda: "ignores nothing, since no record has 'ssn_no'" in worker.log)
        assert "Did you mean 'ssn'?" in worker.log and worker.log.count("ignores nothing") == 1

        offset = service.read("dead-letters", "read_committed")[0].offset()
        for options in None, ["--rebuild"]:
            if options:
                server.stop()
                server.start(*options).ready()
            server.expect("tried", {"city": "Bodø"})
            eventually(lambda: SECRET.encode() not in server.bytes())
            assert server.get("/api/search", q=SECRET).json["items"] == []
            for path in "/entity", "/api/history", "/api/review", "/activity.csv":
                answer = server.get(path, cluster_id="a")
                assert answer.status == 200 and SECRET not in answer.text
            letter = server.get("/dead-letter", partition=0, offset=offset).text
            assert "Molde" in letter and SECRET not in letter

    assert SECRET not in service.run("explain", "lead", check=False).stdout
    service.run("review", "--out", tmp_path / "sheet.csv")
    assert SECRET not in (tmp_path / "sheet.csv").read_text()
    service.run("export-overrides", "--out", tmp_path / "overrides.jsonl")
    assert SECRET not in (tmp_path / "overrides.jsonl").read_text()
    trained = service.run("train", "--out", tmp_path / "model")
    model = (tmp_path / "model" / "model.json").read_text()
    assert not any(text in model + trained.stdout for text in (SECRET, "salary", "leads"))


def test_a_cookie_is_refused_after_sign_out_whatever_becomes_of_the_index(service):
    with closing(Server(service)) as server:

        def status(cookie):
            return server.ask("GET", "/api/status", Cookie=cookie).status

        replies = [server.ask("GET", f"/?token={TOKEN}") for _ in range(2)]
        ended, other = (reply.headers["Set-Cookie"].partition(";")[0] for reply in replies)
        assert server.ask("POST", "/sign-out", Cookie=ended, Origin=server.address).status == 303
        assert (status(ended), status(other)) == (401, 200)
        server.stop(signal.SIGKILL)
        server.start("--rebuild")
        assert (status(ended), status(other)) == (401, 200)
        server.stop()
        shutil.rmtree(server.data_dir)
        server.start()
        assert status(ended) == 401


@pytest.fixture
def own_broker(kafka_tools, tmp_path):
    broker = LocalKafka(tmp_path / "kafka", free_port())
    broker.start()
    yield broker
    broker.stop()


@pytest.mark.slow
def test_the_index_is_rebuilt_when_kafka_is_restored_to_an_earlier_state(own_broker, tmp_path):
    data, backup = tmp_path / "kafka" / "data", tmp_path / "backup"
    with closing(Service(own_broker.address, tmp_path)) as service:
        worker = service.worker(partitions=1)
        running, stopped = (Server(service, label=name) for name in ("running", "stopped"))
        with closing(running), closing(stopped):
            worker.ready()
            service.produce("records", record("kept", 1, n=1))
            running.expect("kept", {"n": 1})
            own_broker.stop(signal.SIGTERM)
            shutil.copytree(data, backup, ignore=shutil.ignore_patterns("*index"))
            own_broker.start()
            service.produce("records", record("lost", 2, n=2))
            for server in running, stopped:
                server.expect("lost", {"n": 2})
                assert "Rebuilding" not in server.log

            worker.stop()
            stopped.stop()
            own_broker.stop()
            shutil.rmtree(data)
            backup.rename(data)
            own_broker.start()
            eventually(lambda: running.get("/api/entity", cluster_id="lost").status == 404)

            # The other server returns only once every topic has grown past its offsets.
            with closing(Service(own_broker.address, tmp_path)) as restored:
                restored.name, restored.options = service.name, service.options
                restored.worker(partitions=1, label="after-the-restore").ready()
                for number in range(8):
                    restored.produce("records", record(f"new-{number}", f"n{number}", n=number))
                    running.expect(f"new-{number}", {"n": number})
            stopped.start().ready()
            for server in running, stopped:
                server.expect("new-0", {"n": 0})
                assert (server.values("kept"), server.values("lost")) == ({"n": 1}, None)
                assert server.log.count("Rebuilding the index") == 1
