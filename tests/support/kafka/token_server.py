"""An OAuth token endpoint on loopback, whose tokens are JWTs without a signature."""

import base64
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


class TokenServer(ThreadingHTTPServer):
    def __init__(self, certificate, key, client_id, secret):
        super().__init__(("127.0.0.1", 0), _Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}/token"
        self.client_id, self.lifetime = client_id, 600
        self.authorization = f"Basic {base64.b64encode(f'{client_id}:{secret}'.encode()).decode()}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, now = self.server, int(time.time())
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.headers["Authorization"] != server.authorization:
            self._answer(401, {"error": "invalid_client"})
        elif form.get("grant_type") != "client_credentials":
            self._answer(400, {"error": "unsupported_grant_type"})
        else:
            claims = {"sub": server.client_id, "iat": now, "exp": now + server.lifetime}
            token = f"{_part({'alg': 'none'})}.{_part(claims | {'scope': form.get('scope', '')})}."
            self._answer(200, {"access_token": token, "expires_in": server.lifetime})

    def log_message(self, *_):
        pass

    def _answer(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _part(content):
    return base64.urlsafe_b64encode(json.dumps(content).encode()).decode().rstrip("=")
