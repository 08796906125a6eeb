"""Small wheels, and the real installers that take them from an index."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.parts import conda


def wheel(folder, name, *requires, value=1, version="1.0", tag="py3-none-any", more=None, fields=()):
    folder.mkdir(exist_ok=True)
    path, info = folder / f"{name}-{version}-{tag}.whl", f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    pure = "true" if tag.endswith("any") else "false"
    members = {
        f"{name}.py": f"VALUE = {value}",
        f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires), *fields]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: {pure}\nTag: {tag}\n",
        f"{info}/RECORD": "",
        **(more or {}),
    }
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in members.items():
            archive.writestr(zipfile.ZipInfo(member), text)
    return path


def install(installer, index, requirement, target, python=sys.executable):
    """Installs from that index alone, into the folder `target`. Returns each package's NAME-VERSION."""
    if installer == "uv":
        command = [
            conda.install("uv") / "bin/uv",
            "--no-config",
            "pip",
            "install",
            "--no-cache",
            "--python",
            python,
        ]
    else:
        command = [
            python,
            "-m",
            "pip",
            "--isolated",
            "install",
            "--no-cache-dir",
            "--disable-pip-version-check",
        ]
    env = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull}
    command += ["--quiet", "--index-url", index, "--target", target, requirement]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return sorted(path.stem for path in target.glob("*.dist-info"))


def serve_publicly(server, prefix):
    """Lets anyone read below a prefix of MinIO's bucket, and returns its address."""
    objects = f"arn:aws:s3:::{server.bucket}/{prefix}/*"
    rule = f'{{"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "{objects}"}}'
    server.client.put_bucket_policy(
        Bucket=server.bucket, Policy=f'{{"Version": "2012-10-17", "Statement": [{rule}]}}'
    )
    return f"{server.env['AWS_ENDPOINT_URL']}/{server.bucket}/{prefix}"


def run_on_glibc_2_28(python, code, folder):
    """By that glibc's own loader, with none of this machine's libraries within reach."""
    root = conda.install("sysroot_linux-64=2.28") / "x86_64-conda-linux-gnu/sysroot"
    libraries = f"{root}/lib64:{root}/usr/lib64:{Path(python).resolve().parents[1]}/lib"
    loader = [root / "lib64/ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", libraries]
    proof = "import os; print('---', os.confstr('CS_GNU_LIBC_VERSION'), open('/proc/self/maps').read())"
    command = [*loader, Path(python).resolve(), "-c", f"{code}\n{proof}"]
    said, _, loaded = subprocess.check_output(command, cwd=folder, env={}, text=True).partition("--- ")
    assert loaded.startswith("glibc 2.28 ")
    assert not re.findall(r" /(?:usr/)?lib\S*\.so\S*", loaded), loaded
    return said.splitlines()
