import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

from farm.history.journal import Journal
from tests.parts.conda import DOWNLOADS

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["FARM_TOOLCHAINS"] = str(DOWNLOADS / "toolchains")
os.environ.pop("FARM_CONFIG", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or else each of farm's processes compiles its source again.


@pytest.fixture(autouse=True)
def farm_home(tmp_path_factory, monkeypatch):
    """No test sees the state of the person who runs it, or of another test."""
    home = tmp_path_factory.mktemp("farm-home")
    monkeypatch.setenv("FARM_HOME", str(home))
    return home


@pytest.fixture
def journal(farm_home):
    with contextlib.closing(Journal(farm_home)) as journal:
        yield journal
