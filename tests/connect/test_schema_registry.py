"""A worker and a real registry: each encoding, outages, logins and TLS."""

import base64
import json
import signal
import ssl
import subprocess
import threading
import urllib.error
import urllib.request
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.type.postal_address_pb2 import PostalAddress

from deploy.kafka.local_kafka import free_port
from stream_fusion.formats.registry.wire import framed
from tests.support.kafka.harness import eventually, record
from tests.support.server import Server

pytestmark = pytest.mark.connect

PASSWORD = "correct:horse/battery"
TOPIC_NAMES = {"subject.name.strategy.type": "TOPIC"}
GOLDEN = '[golden]\nformat = "avro"\ncolumns = ["city"]\n'


@pytest.fixture
def client(registry):
    return SchemaRegistryClient({"url": registry.confluent_url})


def config(service, name, encoding="avro", more=""):
    service.create_topic(name, 2)
    text = f'[[topics]]\ntopic = "{service.topic(name)}"\nsource = "{name}"\n{more}\n'
    return text + (f'encoding = "{encoding}"\n' if encoding else "")


def avro(client, topic, part=MessageField.VALUE, **row):
    fields = [{"name": name, "type": ["null", "string"], "default": None} for name in row]
    schema = json.dumps({"type": "record", "name": "Row", "fields": fields})
    return AvroSerializer(client, schema, conf=TOPIC_NAMES)(row, SerializationContext(topic, part))


def test_each_encoding_is_read_and_what_is_unusable_is_a_letter(service, client, own_worker):
    def context(name):
        return SerializationContext(service.topic(name), MessageField.VALUE)

    address = 'record_id = "revision"\ncluster_id = "region_code"\nattributes.city = "locality"'
    own_worker(
        config(service, "avro")
        + config(service, "compiled", "protobuf", address)
        + config(service, "text", "protobuf")
        + config(service, "json", "json-schema")
        + config(service, "plain", None)
    )
    row = avro(client, service.topic("avro"), id="1", cluster_id="a", city="Oslo")
    service.produce("avro", framed(2**30, b"\2"), row)
    service.produce("plain", row)
    compiled = ProtobufSerializer(PostalAddress, client, TOPIC_NAMES)
    message = PostalAddress(revision=1, region_code="b", locality="Bodo")
    service.produce("compiled", compiled(message, context("compiled")))
    text = 'syntax = "proto3"; message R { int32 id = 1; string cluster_id = 2; string city = 3; }'
    text_id = client.register_schema(service.topic("text-value"), Schema(text, "PROTOBUF"))
    service.produce("text", framed(text_id, b"\0\x08\1\x12\1c\x1a\2Ry"))
    draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    as_json = JSONSerializer(json.dumps(draft | {"title": "Row"}), client, conf=TOPIC_NAMES)
    service.produce("json", as_json({"id": 1, "cluster_id": "d", "city": "Ski"}, context("json")))
    cities = dict(zip("abcd", ["Oslo", "Bodo", "Ry", "Ski"], strict=True))
    service.expect({name: {"city": city} for name, city in cities.items()})

    for name in "avro", "text":
        service.produce(name, None, key=avro(client, service.topic(name), MessageField.KEY, id="1"))
    key_schema = Schema(json.dumps(draft | {"type": "string"}), "JSON")
    key_id = client.register_schema(service.topic("json-key"), key_schema)
    service.produce("json", None, key=framed(key_id, b'"1"'))
    service.expect(dict.fromkeys("acd") | {"b": {"city": "Bodo"}})
    letters = {letter["topic"]: letter["detail"] for letter in service.dead_letters()}
    assert "has no schema 1073741824" in letters.pop(service.topic("avro"))
    assert "Set this topic's encoding" in letters.pop(service.topic("plain"))
    assert not letters


def test_the_pages_show_dismiss_and_withhold_dead_letters_in_avro(service, client, own_worker):
    own_worker(config(service, "crm")).ready()
    # Neither row has a record id. Avro is valid UTF-8 until a length needs a second byte.
    cities = "Zqxjkv", "Zqxjkv" * 20
    rows = [avro(client, service.topic("crm"), cluster_id="gone", city=city) for city in cities]
    service.produce("crm", *rows, partition=0)
    service.produce("records", record("gone", 1, city="Oslo"))
    eventually(lambda: len(service.read("dead-letters", "read_committed")) == 2)
    letters = service.read("dead-letters", "read_committed")
    places = [{"partition": letter.partition(), "offset": letter.offset()} for letter in letters]
    with closing(Server(service)) as server:

        def pages():
            return [server.get("/dead-letter", **place).text for place in places]

        server.ready().expect("gone", {"city": "Oslo"})
        as_text, as_base64 = pages()
        assert "Zqxjkv" in as_text and "\0" not in as_text
        assert base64.b64encode(rows[1]).decode() in as_base64
        assert "<textarea" not in as_text + as_base64
        query = urlencode(places[0])
        mended = json.dumps(record("new", 2, city="Ry"))
        assert server.submit(f"/decide/resend?{query}", message=mended).status == 422
        assert server.submit(f"/decide/dead-letter?{query}", choice="dismiss").status == 303
        assert server.get("/dead-letters").text.count("See the message") == 1
        service.produce("clusters", {"cluster_id": "gone", "erased": True})
        eventually(lambda: all("withheld" in page for page in pages()))
        assert b"Zqxjkv" not in server.bytes()


def waits(worker, cause):
    def check():
        status, text = worker.get("/ready")
        assert status == 503 and cause in text and cause in worker.log, text + worker.log

    eventually(check)
    assert worker.get("/live")[0] == 200


def test_while_the_registry_is_away_its_messages_wait(service, client, registry, own_worker):
    topic = service.topic("crm")
    worker = own_worker(config(service, "crm") + GOLDEN)
    service.produce("crm", avro(client, topic, id="1", cluster_id="a", city="Oslo"), partition=0)
    service.expect({"a": {"city": "Oslo"}})
    evolved = avro(client, topic, id="1", cluster_id="a", city="Bodo", zip="8000")
    with registry.away():
        service.produce("crm", evolved, partition=0)
        waits(worker, "does not answer")
        service.produce("records", record("b", 2, city="Ry"))
        service.expect({"a": {"city": "Oslo"}, "b": {"city": "Ry"}})
        worker.stop(signal.SIGKILL)
        worker.start()
        waits(worker, "does not answer")
        eventually(lambda: "The golden topic's schema waits" in worker.log)
    service.expect({"a": {"city": "Bodo", "zip": "8000"}, "b": {"city": "Ry"}})
    worker.ready()
    eventually(lambda: any(b"Bodo" in message.value() for message in service.read("golden")))
    assert service.dead_letters() == []


def test_a_golden_column_cannot_change_its_type_against_the_registry(service, registry, own_worker):
    own_worker(GOLDEN).ready().stop()
    rule = {"compatibility": "BACKWARD"}
    registry.ask("PUT", f"/config/{service.topic('golden-value')}", rule)
    own_worker(GOLDEN.replace('"city"', '"city", "zip"')).ready().stop()
    worker = own_worker(GOLDEN + 'types.city = "integer"')
    assert worker.process.wait(90) != 0
    assert "Keep the former type" in worker.log


class Gate(ThreadingHTTPServer):
    """TLS and basic authentication in front of the registry."""

    def __init__(self, target, folder):
        super().__init__(("127.0.0.1", free_port()), _Forwarder)
        self.target, self.password = target, PASSWORD
        self.certificate, self.key = folder / "cert.pem", folder / "key.pem"
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", self.key, "-out", self.certificate]
        subprocess.run([*request, *names, *files], check=True, capture_output=True)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.certificate)
        self.tls.load_cert_chain(self.certificate, self.key)
        self.socket = self.tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        login = base64.b64encode(f"fusion:{self.server.password}".encode()).decode()
        status, body = 401, b"Who are you?"
        if self.headers["Authorization"] == f"Basic {login}":
            try:
                with urllib.request.urlopen(self.server.target + self.path, timeout=30) as reply:
                    status, body = reply.status, reply.read()
            except urllib.error.HTTPError as error:
                status, body = error.code, error.read()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def gate(registry, tmp_path):
    with Gate(registry.confluent_url, tmp_path) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_registry_that_is_not_trusted_or_refuses_us_is_waited_for(
    service, client, gate, own_worker
):
    text = config(service, "crm")
    service.produce("crm", avro(client, service.topic("crm"), id="1", cluster_id="a", city="Oslo"))
    env = {"STREAM_FUSION_SCHEMA_REGISTRY_PASSWORD": PASSWORD}
    user, trust = (
        ("--schema-registry-username", "fusion"),
        ("--schema-registry-ca", gate.certificate),
    )
    for address, options, cause in [
        (gate.url, user, "check --schema-registry-ca"),
        (f"{gate.url}/elsewhere", user + trust, "check the address's path"),
    ]:
        waits(worker := own_worker(text, "--schema-registry", address, *options, env=env), cause)
        worker.stop()

    gate.password, gate.tls.verify_mode = "another", ssl.CERT_REQUIRED
    own = "--schema-registry-cert", gate.certificate, "--schema-registry-key", gate.key
    worker = own_worker(text, "--schema-registry", gate.url, *user, *trust, *own, env=env)
    waits(worker, "refuses us (HTTP 401)")
    gate.password = PASSWORD
    service.expect({"a": {"city": "Oslo"}})
    worker.ready().stop()

    service.produce("crm", avro(client, service.topic("crm"), id="1", cluster_id="a", zip="1"))
    address = gate.url.replace("//", "//fusion:correct%3Ahorse%2Fbattery@")
    gate.password = "another"
    waits(worker := own_worker(text, "--schema-registry", address, *trust, *own), "HTTP 401")
    gate.password = PASSWORD
    service.expect({"a": {"zip": "1"}})
    assert service.dead_letters() == []
    assert not any("horse" in worker.log for worker in service.workers)
