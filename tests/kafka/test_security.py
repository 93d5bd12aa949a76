"""TLS, SASL and ACLs, against a broker of its own."""

import html
import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing
from urllib.parse import parse_qsl

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from confluent_kafka import Consumer, Producer, TopicPartition
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from stream_fusion.core.errors import FusionError
from stream_fusion.kafka.connection import Connection
from stream_fusion.settings.models import BrokerSettings, variable_of
from tests.support.kafka.harness import Service, eventually, record, run
from tests.support.kafka.secured_broker import LONGEST_SESSION, PASSWORD
from tests.support.kafka.token_server import TokenServer
from tests.support.server import Server
from tests.support.tools import ROOT

pytestmark = pytest.mark.slow

REFERENCE = ROOT / "docs/reference/kafka.md"


@pytest.fixture
def service(secured, tmp_path):
    service = Service(secured[0].address, tmp_path)
    yield service
    service.close()


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("SSL", None),
        ("SASL_SSL", "PLAIN"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
    ],
)
def test_the_worker_and_the_commands_connect(secured, service, tmp_path, listener, mechanism):
    _, addresses, certificate, key = secured
    service.options += ["--broker", addresses[listener]]
    service.options += {
        "SSL": ["--tls-ca", certificate, "--tls-cert", certificate, "--tls-key", key],
        "SASL_SSL": ["--tls-ca", certificate],
        "SASL_PLAINTEXT": ["--security-protocol", listener],
    }[listener]
    if mechanism:
        service.options += ["--sasl-mechanism", mechanism, "--sasl-username", "app"]
    assert_all_connect(service, tmp_path, {"STREAM_FUSION_SASL_PASSWORD": PASSWORD})


def assert_all_connect(service, tmp_path, env=None):
    worker = service.worker(env=env)
    file = tmp_path / "records.jsonl"
    file.write_text(json.dumps(record("a", 1, x=1)))
    service.run("send", file, env=env)
    worker.ready()
    service.expect({"a": {"x": 1}})
    assert json.loads(service.run("tail", "--latest", env=env).stdout)["values"] == {"x": 1}
    assert PASSWORD not in worker.log + worker.get("/metrics")[1]


def test_an_encrypted_key_opens_with_its_password_from_the_config(secured, service, tmp_path):
    _, addresses, certificate, key = secured
    locked, config = tmp_path / "locked.pem", tmp_path / "config.toml"
    encrypt = ["openssl", "pkey", "-in", key, "-aes256", "-passout", "stdin", "-out", locked]
    subprocess.run(encrypt, input=PASSWORD.encode(), check=True)
    service.options += ["--broker", addresses["SSL"], "--tls-ca", certificate]
    service.options += ["--tls-cert", certificate, "--tls-key", locked]
    assert "ssl.key.password" in service.run("tail", check=False).stderr
    config.write_text(f'[client]\nssl.key.password = "{PASSWORD}"\ncompression.type = "zstd"\n')
    service.options += ["--config", config]
    assert_all_connect(service, tmp_path)


@pytest.fixture
def tokens(secured):
    with closing(TokenServer(*secured[2:], "app", PASSWORD)) as server:
        yield server


def oauth(secured, tokens):
    _, addresses, certificate, _ = secured
    return {
        "broker": addresses["SASL_SSL"],
        "tls_ca": str(certificate),
        "sasl_mechanism": "OAUTHBEARER",
        "oauth_token_endpoint": tokens.url,
        "oauth_ca": str(certificate),
        "oauth_client_id": "app",
        "oauth_scope": "kafka",
        "oauth_extensions": "pool=a",
    }


def as_options(settings):
    flags = {f"--{name.replace('_', '-')}": value for name, value in settings.items()}
    return [word for option in flags.items() for word in option]


def test_the_worker_and_the_commands_connect_with_a_token(secured, service, tokens, tmp_path):
    (tmp_path / "secret").write_text(f"{PASSWORD}\n")
    service.options += as_options(oauth(secured, tokens))
    assert_all_connect(service, tmp_path, {"STREAM_FUSION_OAUTH_CLIENT_SECRET": PASSWORD})
    assert service.run("tail", "--latest", "--oauth-client-secret-file", tmp_path / "secret").stdout


def test_both_libraries_renew_their_tokens(secured, service, tokens):
    tokens.lifetime = 3
    service.create_topic("records", 1)
    connection = Connection(BrokerSettings(**oauth(secured, tokens), oauth_client_secret=PASSWORD))
    producer, failures = Producer(connection.librdkafka()), []
    for pause in tokens.lifetime + 1, 0:  # The broker ends a connection whose token is over.
        with connection.admin() as admin:
            assert service.topic("records") in admin.list_topics()
        producer.produce(service.topic("records"), b"", on_delivery=lambda e, _: failures.append(e))
        producer.flush(60)
        time.sleep(pause)
    assert failures == [None, None]


@pytest.fixture
def iam(secured, monkeypatch, tmp_path):
    """Amazon's signer gets made-up credentials, and may look for no others."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE":
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "app")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
    address = {"broker": secured[1]["IAM"], "tls_ca": str(secured[2])}
    return address | {"sasl_mechanism": "AWS_MSK_IAM", "aws_region": "eu-west-1"}


def test_the_worker_and_the_commands_connect_with_iam(service, iam, tmp_path):
    service.options += as_options(iam)
    assert_all_connect(service, tmp_path)
    assert service.workers[0].stop() == 0


def test_clients_that_nobody_polls_renew_their_iam_tokens(service, iam, monkeypatch):
    monkeypatch.setattr(MSKAuthTokenProvider, "DEFAULT_TOKEN_EXPIRY_SECONDS", lifetime := 6)
    service.create_topic("records", 1)
    connection, topic = Connection(BrokerSettings(**iam)), service.topic("records")
    with closing(connection.new_admin()) as idle:
        for pause in lifetime + 1, 0:
            with connection.admin() as admin:
                assert topic in admin.list_topics()
            assert idle.partitions(topic)
            time.sleep(pause)


def test_a_refused_iam_login_ends_it_with_the_reason(service, iam):
    for said in refusal(service, iam | {"aws_region": "us-east-1"}):
        assert "access_denied" in said


def test_iam_says_what_it_lacks(iam, monkeypatch):
    with pytest.raises(FusionError, match="Give --aws-region"):
        Connection(BrokerSettings(**iam | {"aws_region": None}))
    monkeypatch.setattr(MSKAuthTokenProvider, "__load_default_credentials__", lambda: None)
    with pytest.raises(FusionError, match="no credentials for MSK: none were found"):
        Connection(BrokerSettings(**iam)).check_reachable()
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(FusionError, match=r"pip install '.\[msk\]'"):
        Connection(BrokerSettings(**iam))


def refusal(service, settings):
    """What the worker and a command say as they end."""
    service.options = ["--name", service.name]
    env = {variable_of(name): value for name, value in settings.items()}
    worker = service.worker(env=env)
    command = service.run("tail", check=False, env=env)
    assert (worker.process.wait(90), command.returncode) == (1, 1)
    for said in worker.log, command.stderr:
        assert not any(word in said for word in ("wrong-secret", PASSWORD, "Traceback"))
        assert "did not answer" not in said  # That is how waiting in vain ends.
    return worker.log, command.stderr


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"oauth_client_secret": "wrong-secret"}, "gave no token: HTTP 401"),
        ({"oauth_ca": ""}, "gave no token: .*certificate verify failed"),
        ({"oauth_scope": "other"}, "insufficient_scope"),
    ],
)
def test_a_refused_token_ends_it_with_the_reason(secured, service, tokens, change, reason):
    settings = oauth(secured, tokens) | {"oauth_client_secret": PASSWORD} | change
    for said in refusal(service, settings):
        assert re.search(reason, said)


@pytest.mark.parametrize(
    ("listener", "change", "reason"),
    [
        ("SASL_SSL", {"sasl_password": "wrong-secret"}, "Invalid username or password"),
        ("SASL_SSL", {"tls_ca": ""}, "certificate verify failed"),
        ("SSL", {"security_protocol": "SSL"}, "alert (bad certificate|certificate required)"),
        ("SSL", {"security_protocol": "PLAINTEXT"}, "may expect TLS"),
        ("SASL_PLAINTEXT", {}, "SSL handshake failed"),
        ("SASL_SSL", {"security_protocol": "SSL"}, "SASL authentication"),
    ],
)
def test_failed_tls_or_login_ends_it_with_the_reason(secured, service, listener, change, reason):
    _, addresses, certificate, _ = secured
    settings = {"broker": addresses[listener], "tls_ca": str(certificate)}
    settings |= {"sasl_mechanism": "PLAIN", "sasl_username": "app", "sasl_password": PASSWORD}
    for said in refusal(service, settings | change):
        assert re.search(reason, said.split("Check that it runs")[0])


@pytest.fixture
def limited(secured, service):
    """Starts a worker as a user with the ACLs that the manual lists, except for those left out."""

    def start(*options, without=None):
        prefixed, literal = ACLResourcePatternType.PREFIXED, ACLResourcePatternType.LITERAL
        everything, read, prefix = ACLOperation.ALL, ACLOperation.READ, f"{service.name}."
        needs = {
            "topics": (everything, ResourceType.TOPIC, prefix, prefixed),
            "transactions": (everything, ResourceType.TRANSACTIONAL_ID, prefix, prefixed),
            "group": (read, ResourceType.GROUP, service.name, literal),
            "own topic": (read, ResourceType.TOPIC, f"own-{service.name}", literal),
        }
        acls = [
            ACL("User:limited", "*", operation, ACLPermissionType.ALLOW, ResourcePattern(*what))
            for need, (operation, *what) in needs.items()
            if need != without
        ]
        with service.admin() as admin:
            assert not admin.create_acls(acls)["failed"]
        login = ["--broker", secured[1]["SASL_PLAINTEXT"], "--security-protocol", "SASL_PLAINTEXT"]
        login += ["--sasl-mechanism", "PLAIN", "--sasl-username", "limited"]
        return service.worker(*login, *options, env={"STREAM_FUSION_SASL_PASSWORD": PASSWORD})

    return start


def test_the_documented_acls_suffice(service, limited, tmp_path):
    own, config = f"own-{service.name}", tmp_path / "config.toml"
    with service.admin() as admin:
        admin.create_topics([own], wait_for_metadata=True)
    config.write_text(f'[[topics]]\ntopic = "{own}"\nsource = "crm"\n')
    worker = limited("--config", config, "--input-retention", 1).ready()
    producer = Producer(service.client)
    producer.produce(own, json.dumps({"cluster_id": "b", "id": 2, "x": 2}))
    assert producer.flush(60) == 0
    service.produce("records", record("a", 1, x=1), partition=0)
    service.expect({"a": {"x": 1}, "b": {"x": 2}})
    with closing(Consumer(service.client | {"group.id": "tests"})) as consumer:
        applied = TopicPartition(service.topic("records"), 0)
        eventually(lambda: consumer.get_watermark_offsets(applied, 30) == (1, 1))
    assert worker.stop() == 0
    assert "authoriz" not in worker.log.lower()


def test_the_server_needs_only_its_documented_acls(secured, service):
    _, addresses, certificate, _ = secured
    (row,) = re.findall(r"^\| `serve` \|(.*)\| Write(.*)\|$", REFERENCE.read_text(), re.MULTILINE)
    acls = [
        ACL("User:limited", "*", operation, ACLPermissionType.ALLOW, pattern)
        for operation, cell in zip((ACLOperation.READ, ACLOperation.WRITE), row, strict=True)
        for suffix in re.findall(r"`(.*?)`", cell)
        for pattern in [ResourcePattern(ResourceType.TOPIC, service.topic(suffix))]
    ]
    with service.admin() as admin:
        assert not admin.create_acls(acls)["failed"]
    service.worker().ready()
    service.produce("records", record("a", 1, x=1), b"{oops")
    login = ["--broker", addresses["SASL_SSL"], "--tls-ca", certificate]
    login += ["--sasl-mechanism", "PLAIN", "--sasl-username", "limited"]
    with closing(Server(service, *login, env={"STREAM_FUSION_SASL_PASSWORD": PASSWORD})) as server:
        server.expect("a", {"x": 1})
        override = {"cluster_id": "a", "attribute": "x", "value": 2}
        assert server.post("/api/overrides", override).status == 200
        server.expect("a", {"x": 2})
        assert server.submit("/decide/new-hold?source=crm&start=2999-01-01").status == 303
        assert len(server.get("/api/holds").json["items"]) == 1

        link = eventually(
            lambda: re.search(r"\?partition=[^\"]*", server.get("/dead-letters").text) or False
        )
        place = html.unescape(link[0])
        assert "{oops" in server.get("/dead-letter", **dict(parse_qsl(place[1:]))).text
        mended = json.dumps(record("b", 2, x=3))
        assert server.submit(f"/decide/resend{place}", message=mended).status == 303
        server.expect("b", {"x": 3})
        assert server.submit(f"/decide/resend{place}", message=mended).status == 422
        assert PASSWORD not in server.log and "authoriz" not in server.log.lower()

    # A wrong password is no outage, so the index that it has by now is not served.
    wrong = {"STREAM_FUSION_SASL_PASSWORD": "wrong-secret"}
    refused = run(
        "serve",
        *service.options,
        *login,
        "--data-dir",
        server.data_dir,
        "--port",
        0,
        check=False,
        env=wrong,
    )
    assert refused.returncode == 1 and "Invalid username or password" in refused.stderr


@pytest.mark.parametrize(
    ("without", "options", "reason"),
    [
        ("topics", [], "topic.?authorization.?failed"),
        ("group", [], "group.?authorization.?failed"),
        ("transactions", [], "transactional.?id.?authorization.?failed"),
        (None, ["--session-timeout", LONGEST_SESSION + 1], "invalid.?session.?timeout"),
    ],
)
def test_what_the_broker_refuses_ends_the_worker(limited, without, options, reason):
    worker = limited(*options, without=without)
    assert worker.process.wait(30) == 1
    assert re.search(reason, worker.log, re.IGNORECASE), worker.log
    assert "Traceback" not in worker.log
