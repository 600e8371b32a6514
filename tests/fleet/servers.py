"""Kubernetes' control plane and an S3 store, on loopback."""

import json
import ssl
import subprocess
import time
import urllib.request
from pathlib import Path

from prepare import program
from support import run, tool

API = "https://127.0.0.1:6443"
S3 = "http://127.0.0.1:8333"
TOKEN = "only-for-this-test"
# Nothing is inherited, so no proxy, cloud account or cluster of the user's is ever found.
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "HOME": ".", "AWS_EC2_METADATA_DISABLED": "true"}
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "fleet", "AWS_SECRET_ACCESS_KEY": TOKEN}


def wait_for(what, condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}; see {Path.cwd()}/*.log"
        time.sleep(0.1)
    return result


def start(path, *arguments):
    with open(f"{path.name}.log", "a") as log:
        return subprocess.Popen([path, *arguments], stdout=log, stderr=log, env=ENVIRONMENT)


def answers(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(url, timeout=5).read()
    except OSError:
        return None


class ControlPlane:
    def __init__(self):
        run(
            *[tool("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=api"],
            *["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "api.key", "-out", "api.crt"],
        )
        Path("tokens").write_text(f"{TOKEN},admin,1,system:masters\n")
        cluster = {"server": API, "certificate-authority": "api.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        Path("kubeconfig").write_text(json.dumps(config))
        self.tls = ssl.create_default_context(cafile="api.crt")
        etcd, peer = "http://127.0.0.1:2379", "http://127.0.0.1:2380"
        start(
            program("etcd"),
            *[f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"],
            *[f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"],
            f"--initial-cluster=default={peer}",
        )
        start(
            program("kube-apiserver"),
            *[f"--etcd-servers={etcd}", "--bind-address=127.0.0.1"],
            *["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"],
            *["--tls-cert-file=api.crt", "--tls-private-key-file=api.key"],
            *["--service-account-key-file=api.key", "--service-account-signing-key-file=api.key"],
            *[f"--service-account-issuer={API}", "--service-cluster-ip-range=10.0.0.0/24"],
            *["--token-auth-file=tokens", "--authorization-mode=RBAC"],
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        wait_for("the API server", self._is_ready)
        start(
            program("kube-controller-manager"),
            *["--kubeconfig=kubeconfig", "--controllers=daemonset,job"],
            *["--leader-elect=false", "--secure-port=0"],
        )

    def _is_ready(self):
        try:
            return self.request("GET", "/api/v1/namespaces/default")
        except OSError:
            return False

    def request(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(API + path, data, headers, method=method)
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.tls)
        with urllib.request.build_opener(*handlers).open(request, timeout=30) as response:
            return json.load(response)

    def client(self, name, *arguments):
        return run(program(name), "--kubeconfig=kubeconfig", *arguments, env=ENVIRONMENT).stdout


class Store:
    def __init__(self):
        Path("store").mkdir()
        keys = {"accessKey": "fleet", "secretKey": TOKEN}
        identity = {"name": "fleet", "credentials": [keys], "actions": ["Admin"]}
        Path("s3.json").write_text(json.dumps({"identities": [identity]}))
        self.start()

    def start(self):
        self.server = start(
            *[program("weed"), "server", "-dir=store", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"],
            *["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=64"],
            *["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"],
            *["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"],
        )

    def wait(self):
        wait_for("the store", lambda: answers(f"{S3}/status") is not None)

    def kill(self):
        self.server.kill()
        self.server.wait()

    def rclone(self, *arguments):
        options = {"TYPE": "s3", "PROVIDER": "SeaweedFS", "ENDPOINT": S3, "ENV_AUTH": "true"}
        remote = {f"RCLONE_CONFIG_STORE_{key}": value for key, value in options.items()}
        environment = {**ENVIRONMENT, **CREDENTIALS, **remote, "RCLONE_CONFIG": "/dev/null"}
        return run(tool("rclone"), *arguments, env=environment).stdout
