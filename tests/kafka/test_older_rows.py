"""What the commands say of rows that are older than what is stored."""

from contextlib import closing

from confluent_kafka import Producer
from kafka import admin

from tests.support.kafka.harness import Service, eventually
from tests.support.kafka.run_commands import command, saved
from tests.support.kafka.secured_broker import PASSWORD

FILES = {
    "send": ("cluster_id,source,record_id,x", "k{n},crm,{n},{value}"),
    "send-facts": ("subject,relation,object,extractor,doc", "k{n},owns,Oak,e1,d1"),
    "send-overrides": ("cluster_id,attribute,value", "k{n},x,{value}"),
}


def send(service, name, month, count, *options):
    header, row = FILES[name]
    rows = (f"{row.format(n=n, value=month)},2026-0{month}-01" for n in range(count))
    said = command(service, name, saved(service, f"{header},updated_at", *rows), *options).stderr
    return " ".join(said.split())


def test_older_rows_are_counted_with_and_without_workers(service):
    assert "older" not in send(service, "send", 5, 3)
    assert "3 rows are older than what is stored" in send(service, "send", 4, 4)
    worker = service.worker().ready()
    service.expect({f"k{n}": {"x": "5" if n < 3 else "4"} for n in range(4)})
    assert "older" not in send(service, "send", 1, 4, "--ignore-times")
    service.expect({f"k{n}": {"x": "1"} for n in range(4)})
    for name in FILES:
        assert "older" not in send(service, name, 7, 2)
    eventually(lambda: service.values()["k1"] == {"x": "7"})
    eventually(service.drained)
    assert worker.stop() == 0

    hanging = Producer(service.client | {"transactional.id": service.topic("hanging")})
    hanging.init_transactions()
    hanging.begin_transaction()
    hanging.produce(service.topic("internal.locations-changelog"), b"", b"!", partition=0)
    hanging.flush()
    for name in FILES:
        assert "2 rows are older than what is stored" in send(service, name, 6, 4)
    assert "Raise --check-time" in send(service, "send", 6, 4, "--check-time", 1e-9)
    hanging.abort_transaction()


def test_a_user_who_may_only_write_can_still_send(secured, tmp_path):
    with closing(Service(secured[0].address, tmp_path)) as service:
        service.worker().ready()
        send(service, "send", 5, 1)
        literal = admin.ACLResourcePatternType.LITERAL
        topic = admin.ResourcePattern(admin.ResourceType.TOPIC, service.topic("records"), literal)
        write = admin.ACLOperation.WRITE, admin.ACLPermissionType.ALLOW
        with service.admin() as client:
            assert not client.create_acls([admin.ACL("User:limited", "*", *write, topic)])["failed"]
        service.options = ["--broker", secured[1]["SASL_PLAINTEXT"], "--name", service.name]
        service.options += ["--security-protocol", "SASL_PLAINTEXT", "--sasl-mechanism", "PLAIN"]
        service.options += ["--sasl-username", "limited"]
        file = saved(service, "cluster_id,source,record_id,x,updated_at", "k0,crm,0,6,2026-06-01")
        said = service.run("send", file, env={"STREAM_FUSION_SASL_PASSWORD": PASSWORD}).stderr
        assert "Not all rows were checked" in said
        service.expect({"k0": {"x": "6"}})
