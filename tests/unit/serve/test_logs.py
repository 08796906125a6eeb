from farm.serve.logs import PIECE, read_piece


def test_a_reader_gets_each_whole_line_once_and_starts_afresh_with_another_attempt(tmp_path):
    path = tmp_path / "build.log"
    path.write_bytes("10%\r100%\né".encode()[:-1])
    first = read_piece(path, "", 0, str, whole_lines=True)
    path.write_bytes("10%\r100%\né\nend".encode())
    second = read_piece(path, first.log, first.offset, str, whole_lines=False)
    path.rename(tmp_path / "earlier.log")
    path.write_text("another attempt, with a longer log\n")
    third = read_piece(path, second.log, second.offset, str, whole_lines=True)

    assert (first.text, second.text, third.text) == ("100%\n", "é\nend", path.read_text())
    assert first.log == second.log != third.log


def test_a_long_log_is_joined_near_its_end_at_the_start_of_a_line(tmp_path):
    path = tmp_path / "build.log"
    path.write_text("a line\n" * PIECE)

    piece = read_piece(path, "", 0, str, whole_lines=False)

    assert set(piece.text.splitlines()) == {"a line"}
    assert 0 < len(piece.text) <= PIECE
    assert piece.skipped + len(piece.text) == piece.offset == path.stat().st_size
