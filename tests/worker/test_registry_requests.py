"""What a worker asks of a registry, against a stand-in with Confluent's contexts and tokens."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from stream_fusion.core.config import TopicConfig
from stream_fusion.core.errors import FusionError, Unavailable
from stream_fusion.formats.registry.wire import framed
from stream_fusion.formats.user_topics.decoder import TopicDecoder
from stream_fusion.settings.models import WorkerSettings
from stream_fusion.worker import schema_registry
from stream_fusion.worker.schema_registry import SchemaRegistry
from tests.support.registry_topic import STAMP, record

PLACE = {"name": "Place", "subject": "place", "version": 1}
# By path and subject. The id 1 is another schema in each context.
ANSWERS = {
    ("/schemas/ids/1", "other-value"): {"schema": json.dumps(record(id="int", wrong="int"))},
    ("/schemas/ids/1", "t-value"): {
        "schema": json.dumps(record(id="int", place="Place")),
        "references": [PLACE],
    },
    ("/schemas/ids/1/versions", "t-value"): [{"subject": ":.staging:t-value", "version": 1}],
    ("/subjects/:.staging:place/versions/1", None): {
        "schema": json.dumps(record("Place", zip="int")),
        "id": 2,
        "subject": ":.staging:place",
        "version": 1,
    },
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, self.server.headers = urlsplit(self.path), self.headers
        answer = ANSWERS.get((unquote(url.path), dict(parse_qsl(url.query)).get("subject")))
        if self.headers["Authorization"] != self.server.authorization:
            self.answer(401, {"error_code": 401, "message": "No"})
        else:
            self.answer(200 if answer else 404, answer or {"error_code": 40403, "message": "No"})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200 if self.path == "/token" else 404, {"access_token": "granted"})

    def answer(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(schema_registry, "_REST", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.authorization = f"http://127.0.0.1:{server.server_port}", None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def registry_of(server, **settings):
    return SchemaRegistry(WorkerSettings(schema_registry=server.url, **settings))


def read(registry, topic="t"):
    decoder = TopicDecoder(TopicConfig(topic, "crm", encoding="avro"), schemas=registry)
    return decoder.decode(None, framed(1, b"\2\4"), {}, STAMP)[0].values


def test_a_schema_and_its_references_come_from_the_context_of_the_topics_subject(server):
    registry = registry_of(server)
    assert (read(registry, "other"), read(registry)) == ({"wrong": 2}, {"place": {"zip": 2}})


def test_a_token_file_is_read_anew_and_messages_wait_for_a_good_one(server, tmp_path, caplog):
    server.authorization, file = "Bearer new-secret", tmp_path / "token"
    cloud = {"schema_registry_cluster": "lsrc-1", "schema_registry_identity_pool": "pool-1"}
    registry = registry_of(server, schema_registry_token_file=str(file), **cloud)
    with pytest.raises(Unavailable, match="needs a token"):
        read(registry)
    file.write_text("old-secret\n")
    with pytest.raises(Unavailable, match=r"HTTP 401.*the token") as refusal:
        read(registry)
    file.write_text("new-secret\n")
    assert read(registry) == {"place": {"zip": 2}}
    assert server.headers["target-sr-cluster"] == "lsrc-1"
    assert server.headers["Confluent-Identity-Pool-Id"] == "pool-1"
    assert "travels without TLS" in caplog.text
    assert "secret" not in caplog.text + str(refusal.value)


def test_a_token_may_come_from_a_variable_or_the_brokers_endpoint(server):
    server.authorization = "Bearer granted"
    assert read(registry_of(server, schema_registry_token="granted"))
    oauth = {"sasl_mechanism": "OAUTHBEARER", "security_protocol": "SASL_PLAINTEXT"}
    oauth |= {"oauth_client_id": "app", "oauth_client_secret": "x", "schema_registry_oauth": True}
    assert read(registry_of(server, oauth_token_endpoint=f"{server.url}/token", **oauth))
    with pytest.raises(Unavailable, match="gave no token: HTTP 404"):
        read(registry_of(server, oauth_token_endpoint=f"{server.url}/moved", **oauth))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"schema_registry_oauth": True}, "needs the brokers' --oauth"),
        (
            {"schema_registry_oauth": True, "oauth_token_endpoint": "https://127.0.0.1/token"}
            | {"sasl_mechanism": "AWS_MSK_IAM", "aws_region": "eu-west-1"},
            "--sasl-mechanism OAUTHBEARER",
        ),
        ({"schema_registry_oauth": True, "schema_registry_token": "x"}, "only one of"),
    ],
)
def test_logins_that_cannot_work_are_refused(server, settings, cause):
    with pytest.raises(FusionError, match=cause):
        registry_of(server, **settings)
