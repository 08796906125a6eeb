import pytest

from farm.diagnose.blocks import BLOCK
from farm.report.text import WIDTH, Publisher, excerpt


@pytest.fixture
def read(tmp_path):
    def read(content, line):
        (tmp_path / "log").write_bytes(content)
        return dict(excerpt(tmp_path / "log", line, Publisher()))

    return read


@pytest.mark.parametrize(
    ("line", "first", "last"), [(50, 44, 62), (1, 1, 13), (100, 94, 100), (None, 82, 100)]
)
def test_the_lines_around_the_error_or_else_the_last(read, line, first, last):
    log = "".join(f"line {number}\n" for number in range(1, 101)).encode()
    assert read(log, line) == {number: f"line {number}" for number in range(first, last + 1)}


def test_a_log_reads_as_it_did_on_a_terminal(read):
    log = b"\x1b[31mERROR\x1b[0m\r\n10%\r100%\nbad \xff\x00"
    assert read(log, 1) == {1: "ERROR", 2: "100%", 3: "bad \ufffd\ufffd"}


def test_an_endless_line_is_one_short_line(read):
    assert read(b"start" + b"x" * 3 * BLOCK + b"\nerror\n", 2) == {
        1: "start".ljust(WIDTH - 1, "x") + "…",
        2: "error",
    }


def test_shortening_a_line_does_not_reveal_half_a_secret(read, monkeypatch):
    monkeypatch.setenv("PYPI_TOKEN", "hunter2-" * 5)
    assert "hunter2" not in read(b"x" * (WIDTH - 20) + b"hunter2-" * 5, 1)[1]


def test_a_missing_log_has_no_lines(tmp_path):
    assert excerpt(tmp_path / "gone", 3, Publisher()) == ()
