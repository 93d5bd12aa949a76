"""PostgreSQL, Apicurio Registry, and Kafka Connect with the plugins of deploy/connect."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from zlib import crc32

from deploy.kafka.local_kafka import HOME, JAVA, free_port, libraries
from tests.support.kafka.harness import eventually

HERE = Path(__file__).parent
SHIPPED = HERE.parents[2] / "deploy" / "connect"
CENTRAL_ONLY = ["--global-settings", str(SHIPPED / "central-only.xml")]
PLUGINS = "debezium", "mysql", "jdbc", "avro"
QUICK_JAVA = [*JAVA, "-XX:TieredStopAtLevel=1", "-Xmx512m"]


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
            "max_replication_slots": 30,
            "max_wal_senders": 30,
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


class Registry:
    """It keeps its schemas in memory."""

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.confluent_url = f"{self.url}/apis/ccompat/v6"
        self.log = folder / "registry.log"
        address = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={self.port}"]
        with self.log.open("wb") as log:
            command = [*QUICK_JAVA, *address, "-jar", _built_registry()]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
        eventually(lambda: self.ask("GET", "/subjects"), 180)

    def ask(self, method, path, body=None):
        return _ask(method, self.confluent_url + path, body, self.log)

    @contextmanager
    def away(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def stop(self):
        self._process.kill()
        self._process.wait()


def _built_registry():
    """Maven builds it once per version of its sources."""
    sources = HERE / "registry"
    files = sorted(path for path in sources.rglob("*") if path.is_file())
    built = HOME / f"registry-{crc32(b''.join(map(Path.read_bytes, files))):08x}"
    if not built.exists():
        HOME.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=HOME) as folder:
            shutil.copytree(sources, folder, dirs_exist_ok=True)
            subprocess.run(["mvn", "-q", "-B", *CENTRAL_ONLY, "package"], cwd=folder, check=True)
            Path(folder, "target").rename(built)
    return built / "registry-1-runner.jar"


def shipped(name):
    return json.loads((SHIPPED / f"{name}.json").read_text())["config"]


def _jars(pom, folder):
    return libraries(pom, folder, *CENTRAL_ONLY, "-DincludeScope=runtime")


def _install_plugins(folder, runtime, poms):
    """As deploy/connect/Dockerfile does."""
    for pom in poms:
        name = f"plugins/{pom.name.removesuffix('.pom.xml')}"
        shutil.copytree(_jars(pom, name), folder / name)
    own = shutil.copytree(SHIPPED / "plugin", folder / "plugin")
    subprocess.run(["javac", "-cp", runtime / "*", "-d", own, own / "KeepNulls.java"], check=True)
    subprocess.run(["jar", "cf", folder / "plugins/avro/own.jar", "-C", own, "."], check=True)


class Connect:
    def __init__(self, folder, broker, postgres, registry, connectors=(), more_plugins=()):
        """`connectors` are files, which it starts with."""
        runtime = _jars(SHIPPED / "connect.pom.xml", "connect")
        poms = (SHIPPED / f"{name}.pom.xml" for name in PLUGINS)
        _install_plugins(folder, runtime, [*poms, *more_plugins])
        self._url, self._postgres = f"http://127.0.0.1:{free_port()}", postgres
        variables = {
            "BROKER": broker,
            "CONNECT_URL": self._url,
            "CONNECT_DATA": folder,
            "DB_HOST": "127.0.0.1",
            "DB_PORT": postgres.port,
            "DB_USER": "test",
            "DB_PASSWORD": "unused",
            "REGISTRY_URL": registry.url,
        }
        env = os.environ | {name: str(value) for name, value in variables.items()}
        self.log = folder / "connect.log"
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        command = [*QUICK_JAVA, "-cp", runtime / "*", main, SHIPPED / "connect.properties"]
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [*command, *connectors], stdout=log, stderr=log, env=env, cwd=folder
            )

    def start(self, name, config):
        """Settings that are None are left out."""
        eventually(lambda: self._ask("GET", "/connectors"), 180)
        config = {setting: value for setting, value in config.items() if value is not None}
        self._ask("PUT", f"/connectors/{name}/config", config)

    def capture(self, name, tables, settings):
        """Starts the shipped source for other tables, with topics `<name>.public.<table>`."""
        slot = name.replace("-", "_")
        own = {
            "slot.name": slot,
            "publication.name": slot,
            "topic.prefix": name,
            "table.include.list": ",".join(f"public.{table}" for table in tables),
            "poll.interval.ms": 50,
        }
        self.start(name, shipped("source") | own | settings)
        self.wait_for_stream(slot)

    def wait_for_stream(self, slot):
        streaming = (
            "select 1 from pg_stat_replication join pg_replication_slots on pid = active_pid "
            f"where slot_name = '{slot}' and state = 'streaming'"
        )

        def check():
            assert self._postgres.run(streaming), self.log.read_text()[-3000:]

        eventually(check, 180)

    def remove(self, name):
        self._ask("DELETE", f"/connectors/{name}")

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _ask(self, method, path, body=None):
        return _ask(method, self._url + path, body, self.log)


def _ask(method, url, body, log):
    data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
    request = urllib.request.Request(url, data, headers, method=method)
    try:
        with urllib.request.urlopen(request, timeout=120) as reply:
            return reply.read()
    except OSError as error:
        body = error.read() if isinstance(error, urllib.error.HTTPError) else ""
        raise AssertionError(f"{error} {body}\n{log.read_text()[-3000:]}") from None
