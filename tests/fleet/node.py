"""Stands in for a kubelet: runs the containers of the API server's pods with runc, as they say."""

import base64
import json
import os
import re
import secrets
import subprocess
from pathlib import Path

from servers import wait_for
from support import run

NAME = "node-1"
CGROUPS = f"fdotap-test-{secrets.token_hex(4)}"  # Relative, so it lies below the test's own cgroup.
CPU_PERIOD = 100_000
RUNC = ["runc", "--root", "runc"]


def quantity(text):
    number, unit = re.fullmatch(r"(\d+)(\w*)", text).groups()
    return int(number) * {"": 1, "m": 0.001, "Mi": 1 << 20, "Gi": 1 << 30}[unit]


def host_path(path):
    folder = Path(f"host{path}").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def field(pod, path):
    if found := re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", path):
        return pod["metadata"][found[1]][found[2]]
    return {"spec.nodeName": NAME}[path]


def expand(text, variables):
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: variables.get(m[1], m[0]) if m[1] else "$", text)


def _variables(api, pod, container):
    variables = {"PATH": "/bin"}
    for source in container.get("envFrom", []):
        namespace, name = pod["metadata"]["namespace"], source["secretRef"]["name"]
        secret = api.request("GET", f"/api/v1/namespaces/{namespace}/secrets/{name}")
        variables |= {key: base64.b64decode(text).decode() for key, text in secret["data"].items()}
    for entry in container.get("env", []):
        if "valueFrom" in entry:
            variables[entry["name"]] = field(pod, entry["valueFrom"]["fieldRef"]["fieldPath"])
        else:
            variables[entry["name"]] = expand(entry.get("value", ""), variables)
    return variables


def _mounts(pod, container):
    mounts = [
        {"destination": "/proc", "type": "proc", "source": "proc"},
        {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
        {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
    ]
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}
    for mount in container.get("volumeMounts", []):
        volume = volumes[mount["name"]]
        if "emptyDir" in volume:
            source = host_path(f"/pods/{pod['metadata']['uid']}/{mount['name']}")
            source.chmod(0o777)
        else:
            source = host_path(volume["hostPath"]["path"])
        options = ["bind", "ro" if mount.get("readOnly") else "rw"]
        mounts.append(
            {"destination": mount["mountPath"], "source": str(source), "options": options}
        )
    return mounts


def _runtime_config(api, pod, container, cgroup):
    security = pod["spec"]["securityContext"] | container["securityContext"]
    assert security["capabilities"]["drop"] == ["ALL"] and not security.get("privileged")
    capabilities = [f"CAP_{name}" for name in security["capabilities"].get("add", [])]
    variables = _variables(api, pod, container)
    words = container["command"] + container.get("args", [])
    limits = container["resources"]["limits"]
    # The network is the test's own loopback, where the store is.
    namespaces = ["mount", "ipc", "uts", "cgroup"] + ([] if pod["spec"].get("hostPID") else ["pid"])
    return {
        "ociVersion": "1.0.2",
        "hostname": pod["metadata"]["name"],
        "root": {
            "path": str(Path("images", container["image"]).absolute()),
            "readonly": security["readOnlyRootFilesystem"],
        },
        "mounts": _mounts(pod, container),
        "process": {
            "args": [expand(word, variables) for word in words],
            "env": [f"{name}={value}" for name, value in variables.items()],
            "cwd": "/",
            "user": {"uid": security["runAsUser"], "gid": security["runAsGroup"]},
            "noNewPrivileges": not security["allowPrivilegeEscalation"],
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities),
        },
        "linux": {
            "cgroupsPath": cgroup,
            "namespaces": [{"type": kind} for kind in namespaces],
            "resources": {
                "memory": {"limit": quantity(limits["memory"])},
                "cpu": {"period": CPU_PERIOD, "quota": int(quantity(limits["cpu"]) * CPU_PERIOD)},
            },
        },
    }


def _own_cgroups():
    """The folders that runc made below CGROUPS, in each hierarchy, the deepest first."""
    walk = os.walk("/sys/fs/cgroup", topdown=False)
    return [Path(folder) for folder, _, _ in walk if CGROUPS in folder]


class Container:
    started = []

    def __init__(self, api, pod, name):
        listed = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
        (self.spec,) = (container for container in listed if container["name"] == name)
        self.id, metadata = secrets.token_hex(32), pod["metadata"]
        link = f"{metadata['name']}_{metadata['namespace']}_{name}-{self.id}.log"
        (host_path("/var/log/containers") / link).symlink_to("/var/log/pods/not-mounted")
        cgroup = f"{CGROUPS}/kubepods/burstable/pod{metadata['uid']}/{self.id}"
        bundle = host_path(f"/bundles/{self.id}")
        config = _runtime_config(api, pod, self.spec, cgroup)
        (bundle / "config.json").write_text(json.dumps(config))
        self.log = Path(f"{name}-{len(self.started)}.log")
        with self.log.open("w") as log:
            command = [*RUNC, "run", "--keep", "--bundle", bundle, self.id]
            self.runc = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.started.append(self)

    def says(self, text):
        wait_for(f"'{text}' in {self.log}", lambda: self.has_ended() or text in self.output())
        assert text in self.output()

    def output(self):
        return self.log.read_text()

    def has_ended(self):
        return self.runc.poll() is not None

    def wait(self):
        return self.runc.wait(timeout=120)

    def stop(self):
        run(*RUNC, "kill", self.id, "TERM")
        return self.wait()

    def kill(self):
        run(*RUNC, "kill", "--all", self.id, "KILL")
        self.wait()

    def _cgroup_file(self, *names):
        folders = [folder for folder in _own_cgroups() if folder.name == self.id]
        paths = [folder / name for folder in folders for name in names]
        return "".join(path.read_text() for path in paths if path.exists())

    def cost(self):
        """The peak of memory with the page cache, kills for lack of it, and throttled periods."""
        peak = int(self._cgroup_file("memory.peak", "memory.max_usage_in_bytes"))
        events = self._cgroup_file("memory.events", "memory.oom_control", "cpu.stat")
        kills, throttled = (
            int(re.search(rf"^{name} (\d+)", events, re.M)[1])
            for name in ("oom_kill", "nr_throttled")
        )
        return peak, kills, throttled


def remove_containers():
    for container in Container.started:
        run(*RUNC, "delete", "--force", container.id)
    for folder in _own_cgroups():
        folder.rmdir()
