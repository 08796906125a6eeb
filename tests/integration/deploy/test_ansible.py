import os

from tests.parts.overlay import overlaid_machine
from tests.parts.playbook import REPOSITORY, is_enabled, playbook_command, run, with_ansible

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample controller"
SECRET = "a \"b\" $c `d` \\e 'f'"
DEPLOYED = ("/opt/farm", "/etc/farm", "/usr/local/lib/farm", "/home/farm", "/var/lib/farm-cache")


def test_the_playbooks_pass_the_strictest_lint(tmp_path):
    lint = ["ansible-lint", "--offline", "--strict", "--profile=production"]
    run(*with_ansible(tmp_path), f"ANSIBLE_HOME={tmp_path}/home", *lint)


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
