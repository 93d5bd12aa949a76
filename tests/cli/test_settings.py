import json
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from stream_fusion.cli.common.kafka_command import with_settings
from stream_fusion.cli.main import COMMANDS, main
from stream_fusion.core.errors import FusionError
from stream_fusion.kafka.connection import Connection
from stream_fusion.settings.models import BrokerSettings, WorkerSettings


def settle(*arguments, env=None):
    app, seen = typer.Typer(), []

    def command(context: typer.Context):
        seen.append(context.obj)

    app.command()(with_settings(command, WorkerSettings))
    CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
    return seen[0]


def test_the_command_line_beats_variables_and_those_beat_the_config(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('[worker]\nname = "file"\nport = 1\npartitions = 3\n')
    env = {"STREAM_FUSION_NAME": "variable", "STREAM_FUSION_PORT": "2"}
    settings = settle("--config", config, "--name", "line", env=env)
    assert settings == WorkerSettings(name="line", port=2, partitions=3)


def test_a_bad_setting_names_its_place_and_what_is_allowed(tmp_path):
    with pytest.raises(FusionError, match=r"--sasl-mechanism: .*SCRAM-SHA-512"):
        settle("--sasl-mechanism", "md5")
    with pytest.raises(FusionError, match=r"--consensus-interval: .*greater than 0"):
        settle("--consensus-interval", "0")
    with pytest.raises(FusionError, match=r"STREAM_FUSION_PORT: .*integer"):
        settle(env={"STREAM_FUSION_PORT": "tcp://kafka"})
    config = tmp_path / "config.toml"
    for value in "-1", "true":
        config.write_text(f"[worker]\nport = {value}\n")
        with pytest.raises(FusionError, match=r"config.toml: worker.port: .*The port of /metrics"):
            settle("--config", config)
    config.write_text("[worker]\nprot = 1\n")
    with pytest.raises(FusionError, match=r"'prot' is unknown.*port"):
        settle("--config", config)


def test_a_password_is_sent_without_tls_only_on_request(monkeypatch):
    user = {"sasl_mechanism": "PLAIN", "sasl_username": "app"}
    with pytest.raises(FusionError, match="STREAM_FUSION_SASL_PASSWORD"):
        Connection(BrokerSettings(**user))
    monkeypatch.setenv("STREAM_FUSION_SASL_PASSWORD", "secret")
    login = BrokerSettings(**user)
    assert Connection(login).librdkafka()["security.protocol"] == "SASL_SSL"
    assert Connection(login).kafka_python()["ssl_context"].check_hostname


def test_the_version_is_shown(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"{version('stream-fusion')}\n"


def test_help_lists_every_setting(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    with pytest.raises(SystemExit):
        main(["worker", "--help"])
    shown = capsys.readouterr().out
    flags = {name: f"--{name.replace('_', '-')} " for name in WorkerSettings.model_fields}
    hidden = [name for name, flag in flags.items() if flag not in shown]
    assert hidden == [
        "sasl_password",
        "oauth_client_secret",
        "client",
        "schema_registry_password",
        "schema_registry_token",
    ]


def test_an_empty_variable_is_unset():
    assert settle(env={"STREAM_FUSION_PORT": "", "STREAM_FUSION_NAME": ""}) == WorkerSettings()


def test_file_commands_load_neither_the_settings_nor_kafka():
    modules = {target.split(":")[0] for target in COMMANDS.values() if target.count(":") == 1}
    imports = ", ".join(f"stream_fusion.cli.{module}" for module in {"main", *modules})
    unwanted = {"pydantic", "pydantic_settings", "kafka", "confluent_kafka"}
    code = f"import sys, {imports}; sys.exit(sorted({unwanted} & sys.modules.keys()) or None)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_secrets_stay_out_of_the_config_and_of_what_is_shown(tmp_path):
    secrets = {
        "STREAM_FUSION_SASL_PASSWORD": "hunter2",
        "STREAM_FUSION_OAUTH_CLIENT_SECRET": "hunter2",
        "STREAM_FUSION_CLIENT": '{"ssl.key.password": "hunter2"}',
    }
    assert "hunter2" not in repr(settle(env=secrets))
    config = tmp_path / "config.toml"
    config.write_text('[worker]\nsasl_password = "hunter2"\n')
    for arguments, env in [
        (["--config", config], {}),
        (["--oauth-token-endpoint", "https://app:hunter2@127.0.0.1/token"], {}),
        ([], {"STREAM_FUSION_CLIENT": '{"ssl.key.password": hunter2}'}),
        ([], {"STREAM_FUSION_CLIENT": '["hunter2"]'}),
        ([], {"STREAM_FUSION_CLIENT": '{"sasl.password": "hunter2"}'}),
    ]:
        with pytest.raises(FusionError) as refusal:
            settle(*arguments, env=env)
        assert "hunter2" not in str(refusal.value)


def test_oauth_needs_all_its_parts_and_tls():
    parts = {
        "sasl_mechanism": "OAUTHBEARER",
        "oauth_token_endpoint": "https://127.0.0.1/token",
        "oauth_client_id": "app",
        "oauth_client_secret": "secret",
    }
    for missing in parts:
        with pytest.raises(FusionError, match="OAuth needs"):
            Connection(BrokerSettings(**parts | {missing: None}))
    with pytest.raises(FusionError, match="would send the secret without TLS"):
        Connection(BrokerSettings(**parts | {"oauth_token_endpoint": "http://127.0.0.1/token"}))
    connection = Connection(BrokerSettings(**parts, oauth_extensions="cluster=a=b,pool=c"))
    assert connection.librdkafka()["security.protocol"] == "SASL_SSL"
    assert connection.librdkafka()["sasl.oauthbearer.extensions"] == "cluster=a=b,pool=c"
    tokens = connection.kafka_python()["sasl_oauth_token_provider"]
    assert tokens.extensions() == {"cluster": "a=b", "pool": "c"}


def with_client(tmp_path, table, env=None):
    config = tmp_path / "config.toml"
    config.write_text(f"[client]\n{table}\n")
    return settle("--config", config, env=env)


def test_client_properties_outrank_defaults_under_any_of_their_names(tmp_path):
    table = 'queue.buffering.max.ms = 7\n"client.dns.lookup" = "use_all_dns_ips"\n'
    table += "socket.keepalive.enable = true"
    env = {
        "STREAM_FUSION_CLIENT": json.dumps(
            {
                "client.dns.lookup": "resolve_canonical_bootstrap_servers_only",
                "compression.type": "lz4",
            }
        )
    }
    connection = Connection(with_client(tmp_path, table, env))
    options = connection.librdkafka({"linger.ms": 1, "compression.codec": "zstd", "batch.size": 9})
    assert options.items() >= {
        ("linger.ms", "7"),
        ("compression.type", "lz4"),
        ("batch.size", 9),
        ("client.dns.lookup", "resolve_canonical_bootstrap_servers_only"),
        ("socket.keepalive.enable", "true"),
    }
    assert not {"queue.buffering.max.ms", "compression.codec"} & options.keys()
    assert (
        connection.kafka_python()["client_dns_lookup"] == "resolve_canonical_bootstrap_servers_only"
    )


def test_the_choice_of_ciphers_reaches_kafka_python():
    cipher = "ECDHE-RSA-AES256-GCM-SHA384"
    settings = BrokerSettings(security_protocol="SSL", client={"ssl.cipher.suites": cipher})
    offered = Connection(settings).kafka_python()["ssl_context"].get_ciphers()
    assert [c["name"] for c in offered if c["protocol"] == "TLSv1.2"] == [cipher]


OURS = """acks request.required.acks topic.acks enable.idempotence transactional.id isolation.level
    enable.auto.commit topic.auto.commit.enable auto.offset.reset topic.auto.offset.reset group.id
    group.instance.id group.protocol partition.assignment.strategy allow.auto.create.topics
    check.crcs plugin.library.paths metadata.broker.list security.protocol sasl.mechanisms
    enable.ssl.certificate.verification session.timeout.ms client.rack partitioner debug"""


@pytest.mark.parametrize("name", OURS.split())
def test_a_client_property_that_is_ours_is_refused(tmp_path, name):
    with pytest.raises(FusionError, match=f"config.toml: client: '{name}' cannot be set.*Allowed"):
        with_client(tmp_path, f'"{name}" = "0"')


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("linger.sm = 5", "Did you mean 'linger.ms'"),
        ("linger.ms = 5\nqueue.buffering.max.ms = 6", "a second time"),
        ("linger.ms = [5]", "needs text, a number"),
        ('compression.type = "rar"', 'Invalid value "rar"'),
        ("fetch.max.bytes = 1000", "`fetch.max.bytes` must be >= `message.max.bytes`"),
        ("linger.ms = 60000", "must be greater than `linger.ms`"),
    ],
)
def test_a_bad_client_property_names_its_cause(tmp_path, table, cause):
    with pytest.raises(FusionError, match=f"config.toml: client: .*{cause}"):
        with_client(tmp_path, table)


@pytest.mark.parametrize("table", ["socket.timeout.ms = 60000", "linger.ms = 20000"])
def test_a_client_property_must_fit_into_a_workers_transactions(tmp_path, table):
    with pytest.raises(FusionError, match=rf"`{table.split()[0]}`.*15000 ms.*--session-timeout"):
        with_client(tmp_path, table)
    assert with_client(tmp_path, table, {"STREAM_FUSION_SESSION_TIMEOUT": "60"}).client
