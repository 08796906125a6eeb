import json
import subprocess

from farm.config.inventory import read_inventory
from tests.parts import conda

FILES = {
    "hosts": """
alone:2200
[b]
gpu[08:11:3]-[a:b] ansible_host=near
shared ansible_user="own"
[a]
shared
other ansible_port=1
[top:children]
b
[a:vars]
ansible_host=from-a
ansible_user=a
[b:vars]
ansible_host=from-b
[top:vars]
ansible_host=from-top
ansible_user='top'
[all:vars]
ansible_port=22
""",
    "group_vars/a.yml": "ansible_port: 23",
    "group_vars/top/main.yml": "ansible_user: top-file",
    "host_vars/other.yaml": "ansible_port: 24",
}


def test_hosts_and_their_settings_are_those_that_ansible_finds(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    prefix = conda.install("ansible-core", "ansible-lint")
    listing = subprocess.run(
        [prefix / "bin/ansible-inventory", "-i", tmp_path / "hosts", "--list"],
        env={"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(tmp_path), "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    expected = {
        host: (found.get("ansible_host"), found.get("ansible_user"), found["ansible_port"])
        for host, found in json.loads(listing.stdout)["_meta"]["hostvars"].items()
    }
    assert len(expected) == 7
    assert {
        node.name: (node.host, node.user, node.port) for node in read_inventory(tmp_path / "hosts")
    } == expected
