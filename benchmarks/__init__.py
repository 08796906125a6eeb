"""Every benchmark runs farm as an installed one runs, with the tools that the tests have fetched."""

import os

from tests.parts.conda import DOWNLOADS

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed farm has its bytecode.
os.environ.setdefault("FARM_TOOLCHAINS", str(DOWNLOADS / "toolchains"))
