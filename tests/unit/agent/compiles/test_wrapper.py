import os

from farm.agent.compiles.calls import CompilerCall, Evidence
from farm.agent.compiles.wrapper import _read


def test_only_a_compile_to_a_plain_file_is_shared(tmp_path):
    source = str(tmp_path / "a.c")
    for name in ("a.c", "old.o"):
        (tmp_path / name).touch()
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("old.o")

    def is_shared(output):
        call = CompilerCall("gcc", "/usr/bin/gcc", ["gcc", "-c", source, "-o", str(tmp_path / output)])
        return not _read(call, Evidence(source)).unshared

    assert list(filter(is_shared, ["new.o", "old.o", "pipe", "link"])) == ["new.o", "old.o"]
