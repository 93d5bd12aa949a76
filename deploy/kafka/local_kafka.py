"""One Apache Kafka node in KRaft mode on loopback, for `make kafka`, tests and benchmarks."""

import fcntl
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
HOME = POM.parents[2] / ".kafka"
JAVA = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]


def missing_tool() -> str | None:
    tools = {"java": "Java 17 or later", "mvn": "Maven"}
    missing = [name for tool, name in tools.items() if not shutil.which(tool)]
    return f"Apache Kafka needs {' and '.join(missing)} on the PATH." if missing else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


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
    ) -> None:
        """`settings` may add `listeners` and their protocols; the two basic ones come first."""
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self.log = folder / "kafka.log"
        self._properties = folder / "server.properties"
        self._java = [*JAVA, "-cp", libraries(POM, "libs") / "*"]
        self._process: subprocess.Popen[bytes] | None = None
        controller = f"127.0.0.1:{free_port()}"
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
        """Returns once the broker answers."""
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
        if self._process:
            self._process.send_signal(how)
            self._process.wait()

    def wait(self) -> None:
        if self._process:
            self._process.wait()

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def main() -> None:
    if problem := missing_tool():
        sys.exit(problem)
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", 9092)) == 0:
            sys.exit("Something already listens on 127.0.0.1:9092. Stop it first.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Kafka. The first time, Maven downloads it.", flush=True)
    kafka = LocalKafka(HOME / "node", 9092)
    try:
        kafka.start()
        print(f"Kafka runs on {kafka.address}, with its log in {kafka.log}.", flush=True)
        kafka.wait()
        sys.exit(f"Kafka stopped. See {kafka.log}.")
    except KeyboardInterrupt:
        kafka.stop(signal.SIGTERM)


if __name__ == "__main__":
    main()
