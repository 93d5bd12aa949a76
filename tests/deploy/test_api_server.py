"""`make test-kubernetes`: the manifests on a real API server. It has no node, so no pod runs."""

import json
import secrets
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from deploy.kafka.local_kafka import free_port
from tests.support.kafka.harness import eventually
from tests.support.tools import DEPLOY, output, tool

pytestmark = pytest.mark.kubernetes


@pytest.fixture
def kubectl(tmp_path):
    """Runs the command in a namespace under the `restricted` policy."""
    token, port, key = secrets.token_hex(), free_port(), tmp_path / "key.pem"
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (tmp_path / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    output("openssl", "genrsa", "-out", key)
    etcd = [
        *(tool("etcd"), f"--data-dir={tmp_path / 'etcd'}", f"--listen-peer-urls={peers}"),
        *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
    ]
    server = [
        *(tool("kube-apiserver"), f"--etcd-servers={clients}", f"--cert-dir={tmp_path}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *("--endpoint-reconciler-type=none", f"--token-auth-file={tmp_path / 'tokens.csv'}"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=tests", "--disable-admission-plugins=ServiceAccount"),
    ]
    client = [
        *(tool("kubectl"), "--kubeconfig=/dev/null", f"--server=https://127.0.0.1:{port}"),
        *(f"--certificate-authority={tmp_path / 'apiserver.crt'}", f"--token={token}"),
        *(f"--cache-dir={tmp_path / 'cache'}", "--namespace=fusion", "--warnings-as-errors"),
    ]

    def run(*arguments, **how):
        return subprocess.run([*client, *arguments], capture_output=True, text=True, **how)

    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "servers.log").open("w"))
        for command in etcd, server:
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.kill)
        eventually(lambda: run("create", "namespace", "fusion").returncode == 0)
        policy = "pod-security.kubernetes.io/enforce=restricted"
        assert run("label", "namespace", "fusion", policy).returncode == 0
        yield run


def test_the_manifests_and_their_pods_are_admitted(kubectl, tmp_path):
    def apply(manifest):
        return kubectl("apply", "--validate=strict", "--filename=-", input=manifest)

    shutil.copytree(DEPLOY / "kubernetes", tmp_path / "base")
    (tmp_path / "kustomization.yaml").write_text("resources: [base]\ncomponents: [base/serve]")
    built = output("kustomize", "build", tmp_path)
    assert (applied := apply(built)).returncode == 0, applied.stderr
    workloads = [each for each in yaml.safe_load_all(built) if "template" in each.get("spec", {})]
    assert len(workloads) == 2
    for workload in workloads:  # The policy is enforced on pods, which a controller would make.
        spec, name = workload["spec"]["template"]["spec"], workload["metadata"]["name"]
        claims = (c["metadata"]["name"] for c in workload["spec"].get("volumeClaimTemplates", ()))
        spec.setdefault("volumes", []).extend({"name": each, "emptyDir": {}} for each in claims)
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        assert (applied := apply(json.dumps(pod))).returncode == 0, applied.stderr
        pod |= {"metadata": {"name": "unsafe"}, "spec": spec | {"hostPID": True}}
        assert "violates PodSecurity" in apply(json.dumps(pod)).stderr
