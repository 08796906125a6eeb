"""The public name of the fleet file's reader, which is in `farm.config`."""

from farm.config.fleet_file import load_fleet

__all__ = ["load_fleet"]
