import textwrap

import pytest

from farm.config.fleet_file import load_fleet


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "farm.yaml").write_text(textwrap.dedent(text))
        return load_fleet(tmp_path / "farm.yaml")

    return load
