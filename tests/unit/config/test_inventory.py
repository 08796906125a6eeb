import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.config.fleet import NodeSpec
from farm.config.inventory import read_inventory
from farm.errors import BadInput

INI = """
; The lab.
me ansible_connection=local

[gpu]
gpu[08:10:2] farm_jobs=8
big:2200 ansible_host=10.0.0.5 ansible_user="root"  # New.

[lab:children]
gpu

[gpu:vars]
ansible_user = build  # Not root.

[lab:vars]
ansible_user=guest
farm_root="/my scratch"
"""
YAML = """
all:
  hosts:
    me: {ansible_connection: local}
  children:
    lab:
      vars: {ansible_user: guest, farm_root: /my scratch, password: !vault abc}
      children:
        gpu:
          vars: {ansible_user: build}
          hosts:
            gpu[08:10:2]: {farm_jobs: 8}
            big: {ansible_host: 10.0.0.5, ansible_user: root, ansible_port: 2200}
"""
LAB = {"root": "/my scratch", "labels": frozenset({"gpu", "lab"})}


@pytest.mark.parametrize(("name", "text"), [("hosts", INI), ("hosts", YAML), ("hosts.yml", YAML)])
def test_hosts_get_their_groups_as_labels_and_the_nearest_groups_variables(load, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert load(f"inventory: {name}").nodes == (
        NodeSpec(name="me", local=True),
        NodeSpec(name="gpu08", user="build", jobs=8, **LAB),
        NodeSpec(name="gpu10", user="build", jobs=8, **LAB),
        NodeSpec(name="big", host="10.0.0.5", user="root", port=2200, **LAB),
    )


def test_variable_folders_beside_the_inventory_apply(load, tmp_path):
    files = {
        "hosts": INI,
        "group_vars/all.yml": "ansible_user: everyone",
        "group_vars/gpu/vault": "$ANSIBLE_VAULT;1.1;AES256\n3133\n",
        "host_vars/gpu10": "farm_jobs: 2",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    nodes = load("inventory: {file: hosts, groups: lab}").nodes
    assert [(node.user, node.jobs) for node in nodes] == [("everyone", 8), ("everyone", 2), ("root", None)]


def test_nodes_add_to_the_inventory(load, tmp_path):
    (tmp_path / "hosts").write_text("[gpu]\na ansible_user=me")
    assert load("inventory: hosts\nnodes: {a: {jobs: 3, labels: fast}, b: {}}").nodes == (
        NodeSpec(name="a", user="me", jobs=3, labels=frozenset({"gpu", "fast"})),
        NodeSpec(name="b"),
    )


def test_the_playbooks_inventory_gives_its_build_nodes_and_their_account(load, tmp_path):
    (tmp_path / "hosts").write_text(
        "[farm_nodes]\na ansible_user=admin build_node_user=farm\n[farm_cache]\nc"
    )
    assert [(node.name, node.user) for node in load("inventory: hosts").nodes] == [("a", "farm")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#!/usr/bin/env python3", "dynamic inventory"),
        ("---\nplugin: amazon.aws.aws_ec2", "dynamic inventory"),
        ("a ansible_user='{{ who }}'", "only Ansible can evaluate"),
        ("a ansible_user=\u201cme\u201d", "curly quote"),
        ("a[1:999999999]", "limit"),
        ("a[9:1]", "not a range"),
        ("a[1-3]", "cannot be a node's name"),
        ("a password", "NAME=VALUE"),
        ("[a:children]\nb\n[b:children]\na", "contains itself"),
        ("[a:varz]", "unknown section type"),
    ],
)
def test_a_fault_is_named_with_its_line(load, tmp_path, text, cause):
    (tmp_path / "hosts").write_text(text)
    with pytest.raises(BadInput, match=rf"hosts:\d: .*{cause}"):
        load("inventory: hosts")


PIECES = [*"[]:=#;'\"\\\n a1z", "all", ":vars]", ":children]", "[g", "ansible_port=", "hosts:", "\n  "]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_text_gives_distinct_nodes_or_bad_input(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any-inventory"
    path.write_text(text)
    with contextlib.suppress(BadInput):
        names = [node.name for node in read_inventory(path)]
        assert len(names) == len(set(names))
