"""PostgreSQL, and Kafka Connect with Debezium's connector, on loopback."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from deploy.kafka.local_kafka import JAVA, free_port, libraries
from tests.kafka.harness import eventually

HERE = Path(__file__).parent
MAVEN = ["--global-settings", str(HERE / "central-only.xml"), "-DincludeScope=runtime"]
# Connect has these itself, and a second copy in a plugin breaks it.
PROVIDED = "kafka-clients,connect-api,slf4j-api,jakarta.ws.rs-api,lz4-java,snappy-java,zstd-jni"


def postgres_programs():
    """Debian keeps the server's programs off the PATH."""
    folders = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    found = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *folders]))
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self):
        self.port = free_port()
        self._programs = postgres_programs()
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        how = {"cwd": self._folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self._folder, "nobody")
            how["user"] = "nobody"
        initdb = [
            self._programs / "initdb",
            "-D",
            "data",
            "-U",
            "test",
            "-A",
            "trust",
            "-E",
            "UTF8",
        ]
        subprocess.run([*initdb, "--no-sync", "--no-locale"], check=True, **how)
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "wal_level": "logical",
            "fsync": "off",
            "timezone": "Europe/Berlin",  # Ahead of UTC, so zoneless times look like the future.
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        self._process = subprocess.Popen(
            [self._programs / "postgres", "-D", "data", *options], **how
        )
        eventually(lambda: self.run("select 1"))

    def run(self, script):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "test", "-d", "postgres"]
        command = [self._programs / "psql", *address, "-XqtA", "-v", "ON_ERROR_STOP=1"]
        done = subprocess.run(command, input=script, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def rows(self, query):
        return list(map(json.loads, self.run(f"select to_json(q) from ({query}) q").splitlines()))

    def stop(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self._folder)


class Connect:
    def __init__(self, folder, broker):
        runtime = libraries(HERE / "connect.pom.xml", "connect", *MAVEN)
        plugin = libraries(
            HERE / "debezium.pom.xml",
            "plugins/debezium",
            *MAVEN,
            f"-DexcludeArtifactIds={PROVIDED}",
        )
        self._url = f"http://127.0.0.1:{free_port()}"
        settings = {
            "bootstrap.servers": broker,
            "listeners": self._url,
            "plugin.path": plugin.parent,
            "plugin.discovery": "service_load",
            "offset.storage.file.filename": folder / "offsets",
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        }
        properties, self.log = folder / "connect.properties", folder / "connect.log"
        properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        with self.log.open("wb") as log:
            command = [*JAVA, "-XX:TieredStopAtLevel=1", "-cp", runtime / "*", main, properties]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def capture(self, name, postgres, tables, settings):
        """Starts a connector whose topics are `<name>.public.<table>`."""
        slot = name.replace("-", "_")
        config = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": "127.0.0.1",
            "database.port": postgres.port,
            "database.user": "test",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "slot.name": slot,
            "publication.name": slot,
            "topic.prefix": name,
            "table.include.list": ",".join(f"public.{table}" for table in tables),
            "poll.interval.ms": 50,
        }
        eventually(lambda: self._ask("GET", "/connectors"), 180)
        self._ask("PUT", f"/connectors/{name}/config", config | settings)
        streaming = f"select 1 from pg_replication_slots where slot_name = '{slot}' and active"
        eventually(lambda: bool(postgres.run(streaming)), 180)

    def remove(self, name):
        self._ask("DELETE", f"/connectors/{name}")

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _ask(self, method, path, body=None):
        data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(self._url + path, data, headers, method=method)
        try:
            with urllib.request.urlopen(request, timeout=120) as reply:
                return reply.read()
        except OSError as error:
            raise AssertionError(f"{error}\n{self.log.read_text()[-3000:]}") from None
