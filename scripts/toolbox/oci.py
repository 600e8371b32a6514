"""A container image of one layer, as an OCI archive. Equal input gives equal bytes."""

import gzip
import hashlib
import io
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path

MEDIA_TYPE = "application/vnd.oci.image."


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    if member.name == "tmp":
        member.mode = 0o1777
    return member


def archive_of(root: Path) -> bytes:
    """A folder's contents, owned by root and without times."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path in sorted(root.iterdir()):
            archive.add(path, path.name, filter=_anonymous)
    return buffer.getvalue()


def write_image(
    path: Path, root: Path, architecture: str, tag: str, config: Mapping[str, object]
) -> None:
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def add_blob(kind: str, content: bytes) -> dict[str, object]:
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"mediaType": MEDIA_TYPE + kind, "digest": f"sha256:{digest}", "size": len(content)}

    layer = archive_of(root)
    platform = {"architecture": architecture, "os": "linux"}
    layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    image: dict[str, object] = {**platform, "config": config, "rootfs": layers}
    manifest = {
        "schemaVersion": 2,
        "mediaType": MEDIA_TYPE + "manifest.v1+json",
        "config": add_blob("config.v1+json", json.dumps(image).encode()),
        "layers": [add_blob("layer.v1.tar+gzip", gzip.compress(layer, 6, mtime=0))],
    }
    entry = add_blob("manifest.v1+json", json.dumps(manifest).encode())
    entry["platform"] = platform
    entry["annotations"] = {"org.opencontainers.image.ref.name": tag}
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
