"""A TCP proxy on loopback that can delay all that passes through it."""

import socket
import threading
import time
from contextlib import suppress


class DelayingProxy:
    def __init__(self, target_port, delay=0.0):
        self.delay = delay
        self._target = "127.0.0.1", target_port
        self._server = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._server.accept()
                threading.Thread(target=self._connect, args=[client], daemon=True).start()

    def _connect(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as broker:
            threading.Thread(target=self._pump, args=[client, broker], daemon=True).start()
            self._pump(broker, client)

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**20):
                if self.delay:
                    time.sleep(self.delay)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
