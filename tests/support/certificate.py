"""A self-signed certificate for 127.0.0.1."""

import shutil
import subprocess

import pytest


def make_certificate(folder):
    """Returns the paths of the certificate and of its key."""
    if not shutil.which("openssl"):
        pytest.skip("Making a certificate needs openssl on the PATH.")
    certificate, key = folder / "cert.pem", folder / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request, *files], check=True, capture_output=True)
    return certificate, key
