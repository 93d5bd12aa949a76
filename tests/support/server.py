"""`stream-fusion serve` as a process of its own, and a plain client of it."""

import http.client
import json
import os
import signal
import subprocess
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlencode

from deploy.kafka.local_kafka import free_port
from tests.support.index_bytes import readable_bytes
from tests.support.kafka.harness import COMMAND, ONE_THREAD, eventually, last_wins

TOKEN = "the-shared-token-of-the-tests"
TOKENS = {name: f"the-own-token-of-{name}" for name in ("first", "second", "viewer")}
USERS = "".join(
    f'[{name}]\nrole = "{"reader" if name == "viewer" else "steward"}"\ntoken = "{token}"\n'
    for name, token in TOKENS.items()
)


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Server:
    def __init__(
        self, service, *options, token=TOKEN, users=USERS, label="server", command=COMMAND, env=None
    ):
        self.data_dir, self.log_file = service.folder / label, service.folder / f"{label}.log"
        self.port, self.metrics_port = free_port(), free_port()
        self.address = f"http://127.0.0.1:{self.port}"
        if users:
            (service.folder / "users.toml").write_text(users)
            options = *options, "--users", service.folder / "users.toml"
        self._command = [*command, "serve", *service.options, *options, "--data-dir", self.data_dir]
        self._command += "--port", self.port, "--metrics-port", self.metrics_port
        self._env = os.environ | ONE_THREAD | {"STREAM_FUSION_TOKEN": token or ""} | (env or {})
        self.start()

    def start(self, *options):
        command = last_wins([*self._command, *options])
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, env=self._env, text=True
            )
        with self.process.stdout as printed:
            self.printed = printed.readline()
        assert self.printed, self.log
        return self

    def ready(self):
        eventually(lambda: self.ask("GET", "/ready", port=self.metrics_port).status == 200)
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def close(self):
        self.stop(signal.SIGKILL)

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def metrics(self):
        return self.ask("GET", "/metrics", port=self.metrics_port).text

    def bytes(self):
        return readable_bytes(self.data_dir.rglob("*"))

    def ask(self, method, path, body=None, token=None, port=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        with closing(
            http.client.HTTPConnection("127.0.0.1", port or self.port, timeout=60)
        ) as connection:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return Answer(reply.status, reply.headers, reply.read().decode("utf-8-sig"))

    def get(self, path, **parameters):
        return self.ask("GET", f"{path}?{urlencode(parameters)}", token=TOKEN)

    def post(self, path, content, token=TOKEN):
        return self.ask("POST", path, json.dumps(content), token)

    def submit(self, path, **fields):
        """Send a page's form."""
        form = "application/x-www-form-urlencoded"
        return self.ask("POST", path, urlencode(fields), TOKEN, Content_Type=form)

    def values(self, cluster_id):
        return self.get("/api/entity", cluster_id=cluster_id).json.get("values")

    def expect(self, cluster_id, values):
        def check():
            assert self.values(cluster_id) == values, self.log

        eventually(check)
