"""The pages behind nginx, which ends TLS, signs users in and names them in a header."""

import re
import shutil
import socket
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from deploy.kafka.local_kafka import free_port
from tests.support.certificate import make_certificate
from tests.support.kafka.harness import eventually
from tests.support.server import Server
from tests.support.tools import ROOT

pytestmark = pytest.mark.browser

PROXY_ADDRESS = "127.0.0.2"  # The tests' own requests come from 127.0.0.1.
CONFIG = """
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        proxy_bind {address};
        {location}
    }}
}}
"""


@pytest.fixture(scope="module")
def proxy(fusion, tmp_path_factory):
    """nginx with the `location` of docs/how-to/serve.md, in front of a server of its own."""
    if not (nginx := shutil.which("nginx")):
        pytest.skip("The test of a reverse proxy needs `nginx` on the PATH.")
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    make_certificate(folder)
    (folder / "htpasswd").write_text("first:{PLAIN}secret\nguest:{PLAIN}secret\n")
    options = "--proxy-header", "X-Forwarded-User", "--proxy-addresses", PROXY_ADDRESS
    with closing(Server(fusion, *options, label="proxied")) as server:
        documented = re.search(
            r"```nginx\n(.*?)```", (ROOT / "docs/how-to/serve.md").read_text(), re.S
        )[1]
        location = documented.replace("http://127.0.0.1:8080", server.address)
        config = CONFIG.format(port=port, address=PROXY_ADDRESS, location=location)
        (folder / "nginx.conf").write_text(config)
        with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
            try:
                eventually(lambda: is_listening(port))
                yield SimpleNamespace(address=f"https://127.0.0.1:{port}", server=server.ready())
            finally:
                process.terminate()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_the_proxy_says_who_decides_and_nobody_else_can(proxy, server, given, visit):
    def signed_in(name, **options):
        credentials = {"username": name, "password": "secret"}
        options |= {"http_credentials": credentials, "ignore_https_errors": True}
        return visit("/entity?cluster_id=proxied&attribute=city", None, proxy, **options)

    given("proxied", crm={"city": "Oslo"})
    proxy.server.expect("proxied", {"city": "Oslo"})
    page = signed_in("first")
    page.get_by_placeholder("Another value").fill("Molde")
    page.locator("form.decide").get_by_label("Reason").fill("Through the proxy")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Applied.")
    assert page.url.startswith(proxy.address)
    evidence = proxy.server.get("/api/entity", cluster_id="proxied").json["evidence"]
    assert evidence["city"]["steward"] == "first"
    assert "proxied,Molde" in page.request.get("/search.csv?q=proxied").text()

    guest = signed_in("guest", extra_http_headers={"X-Forwarded-User": "first"})
    expect(guest.get_by_role("banner")).to_contain_text("guest reader")
    assert guest.evaluate("fetch('/decide/cell', {method: 'POST'}).then((r) => r.status)") == 403
    assert proxy.server.ask("GET", "/api/status", X_Forwarded_User="first").status == 401
