import json

from farm.agent.toolchains import measure
from farm.system import files


def test_hashes_are_kept_while_they_are_used_and_only_some_longer(tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "SETTLED", -1)
    monkeypatch.setattr(measure, "MOST_UNUSED", 2)
    memory, read = tmp_path / "memory", []
    monkeypatch.setattr(files, "sha256", lambda path: read.append(path) or path[-1])

    def measure_files(names):
        read.clear()
        digests = measure.Digests(str(memory))
        for path in (tmp_path / name for name in names):
            if not path.exists():
                path.touch()
            assert digests.of(str(path)) == path.name
        digests.save()
        return "".join(path[-1] for path in read)

    assert measure_files("abcdef") == "abcdef"
    assert measure_files("abcg") == "g"
    assert len(json.loads(memory.read_text())) == 6
    assert measure_files("abcdefg") == "d"
