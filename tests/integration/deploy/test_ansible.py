import os

import pytest

from tests.parts.overlay import overlaid_machine
from tests.parts.playbook import REPOSITORY, is_enabled, playbook_command, run, with_ansible

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample controller"
SECRET = "a \"b\" $c `d` \\e 'f'"
DEPLOYED = ("/opt/farm", "/etc/farm", "/usr/local/lib/farm", "/home/farm", "/var/lib/farm-cache")


def test_the_playbooks_pass_the_strictest_lint(tmp_path):
    lint = ["ansible-lint", "--offline", "--strict", "--profile=production"]
    run(*with_ansible(tmp_path), f"ANSIBLE_HOME={tmp_path}/home", *lint)


@pytest.mark.soak
def test_a_machine_is_set_up_and_the_second_run_changes_nothing(tmp_path):
    (tmp_path / "token").write_text("a-token-for-this-test\n")
    playbook = playbook_command(
        tmp_path,
        ["farm_nodes", "farm_cache"],
        build_node_authorized_keys=[KEY],
        cache_token_file=str(tmp_path / "token"),
        cache_environment={"AWS_SECRET_ACCESS_KEY": SECRET},
    )
    before = [os.path.exists(path) for path in DEPLOYED]

    with overlaid_machine(tmp_path / "machine") as there:
        # farm's dependencies take long to install, so the soak tier does that, and starts the cache.
        first, second = (run(*there, "env", "PIP_NO_DEPS=1", *playbook) for _ in range(2))
        assert "changed=0 " not in first
        assert "changed=0 " in second, second
        assert "AWS_SECRET" not in first
        assert "a-token" not in first

        as_builder = [*there, "runuser", "-u", "farm", "--", "sh", "-ec"]
        run(*as_builder, "touch /opt/farm/x; g++ --version; ! cat /etc/farm/cache.token")
        assert run(*as_builder, "cat ~farm/.ssh/authorized_keys") == KEY + "\n"
        assert "farm - nofile 524288\n" in run(*there, "cat", "/etc/security/limits.d/farm.conf")

        unit = run(*there, "cat", "/etc/systemd/system/farm-cache.service")
        assert unit == (REPOSITORY / "deploy/systemd/farm-cache.service").read_text()
        assert is_enabled(there, "farm-cache")
        assert run(*there, "sh", "-c", '. /etc/farm/cache.env; printf %s "$AWS_SECRET_ACCESS_KEY"') == SECRET

    assert [os.path.exists(path) for path in DEPLOYED] == before


def test_an_older_entry_for_nvidias_repository_no_longer_stops_apt(tmp_path):
    url = "https://nvidia.invalid/repos/ubuntu2004/x86_64"
    lists = {
        "by-hand.list": f"# From older instructions.\ndeb {url} /\ndeb https://other.invalid/ stable main\n",
        "own-key.list": f"deb [signed-by=/etc/apt/old.gpg] {url}/ /\n",
        "cuda.list": f"deb [signed-by=/usr/share/keyrings/cuda-archive-keyring.gpg] {url}/ /\n",
    }
    role = "name=nvidia_driver tasks_from=older_sources"
    mend = [
        *with_ansible(tmp_path),
        "ANSIBLE_HOME=/run/ansible",
        "ANSIBLE_REMOTE_TMP=/run/ansible",
        "ansible",
    ]
    mend += ["localhost", "--playbook-dir=.", "-m", "include_role", "-a", role]
    mend += ["-e", f"nvidia_driver_repository={url}"]
    with overlaid_machine(tmp_path / "machine") as there:
        for name, text in lists.items():
            run(*there, "sh", "-c", f'printf %s "$0" > /etc/apt/sources.list.d/{name}', text)
        assert "Signed-By" in run(*there, "sh", "-c", "! apt-get update --print-uris 2>&1")

        assert "by-hand.list" in run(*there, *mend)

        fetched = run(*there, "apt-get", "update", "--print-uris")
        assert url in fetched
        assert "other.invalid" in fetched
