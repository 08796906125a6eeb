import os

import pytest

from farm.agent.compiles.calls import CompilerCall, Evidence, Unshareable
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


@pytest.mark.parametrize(
    "code",
    [
        r'asm(".incbin \"data\"");',
        r'asm(".INCBIN \"data\"");',
        r'asm("." "in"  "" "cb""in \"data\"");',
        'asm(".inc"\n    "bin data");',
        r'asm(".include \"more.s\"");',
        r'asm(".Include" "\t" " " "\"more.s\"");',
    ],
)
def test_assembly_that_reads_a_file_is_not_shared(code):
    with pytest.raises(Unshareable, match="its assembly reads another file"):
        Evidence("a.c").add_pass(code.encode(), b"")


@pytest.mark.parametrize("header", ["plain.h", "with space.h", 'odd" 1', "back\\slash.h", "\u00e9t\u00e9.h"])
def test_a_comment_in_a_header_of_any_name_changes_the_key(tmp_path, monkeypatch, header):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.c").write_text(f"#include <{header}>\nint f(struct s it) {{ return it.include; }}\n")

    def sources_with(comment):
        (tmp_path / header).write_text(f"struct s {{ int include; }}; /* {comment} */\n")
        call = CompilerCall("gcc", "/usr/bin/gcc", ["gcc", "-I.", "-c", "a.c", "-o", "a.o"])
        return _read(call, Evidence("a.c")).sources

    assert sources_with("one") == sources_with("one") != sources_with("two")
