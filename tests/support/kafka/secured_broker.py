"""A broker with TLS, SASL and ACLs."""

import shutil
import subprocess
from pathlib import Path

import pytest

from deploy.kafka.local_kafka import POM, LocalKafka, free_port, libraries
from tests.support.certificate import make_certificate

PASSWORD = "correct-horse-battery"
LONGEST_SESSION = 40


@pytest.fixture(scope="module")
def secured(kafka_tools, tmp_path_factory):
    """The broker, the address of each listener, and a certificate that serves for both sides."""
    if not shutil.which("javac"):
        pytest.skip("A check of tokens needs javac on the PATH.")
    folder = tmp_path_factory.mktemp("secured")
    (certificate, key), both = make_certificate(folder), folder / "both.pem"
    both.write_text(key.read_text() + certificate.read_text())
    source, jars = Path(__file__).with_name("IamTokens.java"), libraries(POM, "libs") / "*"
    subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", folder, source], check=True)
    protocols = {name: name for name in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")} | {"IAM": "SASL_SSL"}
    addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
    listeners = ",".join(f"{name}://{address}" for name, address in addresses.items())
    settings = {
        "listeners": listeners,
        "advertised.listeners": listeners,
        "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,
        "listener.name.iam.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.iam.oauthbearer.sasl.server.callback.handler.class": "IamTokens",
        "listener.name.iam.oauthbearer.connections.max.reauth.ms": 3_600_000,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=test;User:app",
        "group.max.session.timeout.ms": LONGEST_SESSION * 1000,
    }
    module = "org.apache.kafka.common.security"
    for listener in "sasl_ssl", "sasl_plaintext", "iam":
        jaas = f"listener.name.{listener}.{{}}.sasl.jaas.config".format
        passwords = f'user_app="{PASSWORD}" user_limited="{PASSWORD}"'
        settings[jaas("plain")] = f"{module}.plain.PlainLoginModule required {passwords};"
        settings[jaas("oauthbearer")] = (
            f"{module}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
        )
        for bits in 256, 512:
            settings[jaas(f"scram-sha-{bits}")] = f"{module}.scram.ScramLoginModule required;"
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=app,password={PASSWORD}]" for bits in (256, 512)]
    broker = LocalKafka(folder, free_port(), settings, users, plugins=[folder])
    broker.start()
    yield broker, addresses, certificate, key
    broker.stop()
