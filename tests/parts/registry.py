"""A registry of Bazel modules, on a loopback site."""

import base64
import hashlib
import io
import json
import tarfile

from tests.parts.bazel import built_in_modules


def publish(site, name, version, files=(), *, host=None):
    """Adds a module under `/registry`, and returns its archive. The registry says that `host` has that."""
    declaration = f'module(name = "{name}", version = "{version}")\n'
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in {"MODULE.bazel": declaration, **dict(files)}.items():
            member = tarfile.TarInfo(path)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    path = f"archives/{name}-{version}.tar.gz"
    site.put(path, packed.getvalue())
    checksum = base64.b64encode(hashlib.sha256(packed.getvalue()).digest()).decode()
    source = {"url": f"{host or site.url}/{path}", "integrity": f"sha256-{checksum}"}
    site.put(f"registry/modules/{name}/{version}/MODULE.bazel", declaration.encode())
    site.put(f"registry/modules/{name}/{version}/source.json", json.dumps(source).encode())
    site.put(f"registry/modules/{name}/metadata.json", json.dumps({"versions": [version]}).encode())
    return site.folder / path


def publish_built_in_modules(site, bazel):
    """Empty ones are enough for Starlark rules on a platform of the workspace's own."""
    for name, version in built_in_modules(bazel).items():
        publish(site, name, version)
    publish(site, "platforms", "0.0.7")  # Bazel 8's `local_config_platform` asks for this one.
