"""Apache Kafka in KRaft mode on loopback, for `make kafka`, tests and benchmarks."""

import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
HOME = POM.parents[2] / ".kafka"
_LOGGING = "defaultLogLevel=warn", "showDateTime=true", "dateTimeFormat=HH:mm:ss.SSS"
JAVA = ["java", "-XX:+UseSerialGC", *(f"-Dorg.slf4j.simpleLogger.{each}" for each in _LOGGING)]

_reserved: list[socket.socket] = []


def missing_tool() -> str | None:
    tools = {"java": "Java 17 or later", "mvn": "Maven"}
    missing = [name for tool, name in tools.items() if not shutil.which(tool)]
    return f"Apache Kafka needs {' and '.join(missing)} on the PATH." if missing else None


def free_port() -> int:
    """A port that stays this process's, even while its server is down.

    It lies below those that outgoing connections get, and its UDP twin is held against other runs.
    """
    while True:
        address = "127.0.0.1", random.SystemRandom().randrange(10_000, 32_768)
        twin = socket.socket(type=socket.SOCK_DGRAM)
        try:
            twin.bind(address)
            socket.create_server(address).close()
        except OSError:
            twin.close()
        else:
            _reserved.append(twin)
            return address[1]


def libraries(pom: Path, name: str, *options: str) -> Path:
    """The folder of a pom's jars. Maven resolves them once per version of the pom."""
    HOME.mkdir(exist_ok=True)
    folder, resolved = HOME / name, HOME / f"resolved-{pom.name}"
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not resolved.exists() or resolved.read_bytes() != pom.read_bytes():
            shutil.rmtree(folder, ignore_errors=True)
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}", *options]
            subprocess.run(["mvn", "-q", "-B", "-Dstyle.color=never", "-f", pom, *goal], check=True)
            shutil.copy(pom, resolved)
    return folder


class LocalKafka:
    def __init__(
        self,
        folder: Path,
        port: int,
        settings: Mapping[str, object] = {},
        format_options: Sequence[str] = (),
        *,
        controller_port: int | None = None,
        java_options: Sequence[str] = ("-Xmx768m",),
        plugins: Sequence[Path] = (),
    ) -> None:
        """`settings` may add `listeners` and their protocols; the two basic ones come first."""
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self.log = folder / "kafka.log"
        self._properties = folder / "server.properties"
        class_path = os.pathsep.join(map(str, [libraries(POM, "libs") / "*", *plugins]))
        self._java = [*JAVA, *java_options, "-cp", class_path]
        self._process: subprocess.Popen[bytes] | None = None
        controller = f"127.0.0.1:{controller_port or free_port()}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "LOCAL",
            "log.dirs": folder / "data",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "log.cleaner.dedupe.buffer.size": 2**25,
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
            **settings,
        }
        basics = {
            "listeners": f"LOCAL://{self.address},CONTROLLER://{controller}",
            "advertised.listeners": f"LOCAL://{self.address}",
            "listener.security.protocol.map": "LOCAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
        }
        for name, basic in basics.items():
            properties[name] = f"{basic},{settings[name]}" if name in settings else basic
        folder.mkdir(parents=True, exist_ok=True)
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
        storage = ["kafka.tools.StorageTool", "format", "--ignore-formatted", *format_options]
        cluster = ["--cluster-id", "c3RyZWFtLWZ1c2lvbi1rYQ", "--config", self._properties]
        subprocess.run([*self._java, *storage, *cluster], check=True, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        """Return once the broker answers."""
        if self._listens():  # Another server's answer would pass for this broker's.
            raise RuntimeError(f"Something already listens on {self.address}. Stop it first.")
        with self.log.open("ab") as log:
            command = [*self._java, "kafka.Kafka", self._properties]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while not self._listens():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"Kafka did not start:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.2)

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.send(how)
        self.wait()

    def pause(self) -> None:
        """Its ports still take connections, and nothing answers on them."""
        self.send(signal.SIGSTOP)

    def resume(self) -> None:
        self.send(signal.SIGCONT)

    def send(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def wait(self) -> None:
        if self._process:
            self._process.wait()

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class LocalCluster:
    """A node for each of `settings`, each a broker and a controller. Three outlive one's loss."""

    def __init__(self, folder: Path, settings: Sequence[Mapping[str, object]]) -> None:
        controllers = {number: free_port() for number in range(1, len(settings) + 1)}
        voters = ",".join(f"{number}@127.0.0.1:{port}" for number, port in controllers.items())
        replicas = min(3, len(settings))
        shared = {
            "controller.quorum.voters": voters,
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "min.insync.replicas": min(2, replicas),
            "transaction.state.log.min.isr": min(2, replicas),
            "leader.imbalance.check.interval.seconds": 20,  # Or faults would leave one leader.
        }
        self.nodes = {
            number: LocalKafka(
                folder / f"node-{number}",
                free_port(),
                {**shared, "node.id": number, **own},
                controller_port=controllers[number],
                java_options=["-Xmx384m", "-XX:TieredStopAtLevel=1"],
            )
            for number, own in enumerate(settings, 1)
        }
        self.address = ",".join(node.address for node in self.nodes.values())

    def start(self) -> None:
        try:
            with ThreadPoolExecutor(len(self.nodes)) as pool:  # None listens without a quorum.
                list(pool.map(LocalKafka.start, self.nodes.values()))
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        for node in self.nodes.values():
            node.stop()


def main() -> None:
    if problem := missing_tool():
        sys.exit(problem)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Kafka. The first time, Maven downloads it.", flush=True)
    kafka = LocalKafka(HOME / "node", 9092)
    try:
        kafka.start()
        print(f"Kafka runs on {kafka.address}, with its log in {kafka.log}.", flush=True)
        kafka.wait()
        sys.exit(f"Kafka stopped. See {kafka.log}.")
    except RuntimeError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        kafka.stop(signal.SIGTERM)


if __name__ == "__main__":
    main()
