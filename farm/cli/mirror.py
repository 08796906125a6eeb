"""`farm mirror`"""

import base64
import re
from pathlib import Path
from urllib.parse import urlsplit

import click

from farm.archives.mirror import Mirror, is_archive_name
from farm.cli.options import fleet_option, json_option
from farm.cli.output import echo_json, say
from farm.config.fleet import Fleet
from farm.errors import BadInput
from farm.home import farm_home
from farm.units import format_size


@click.group()
def command() -> None:
    """Keep archives that will not download.

    Every node gets them before it builds, and Bazel finds them by checksum. WORKSPACE stays as it is.

    \b
    Example:
      farm mirror add ~/Downloads/llvm-project-7e825abd.tar.gz
    """


@command.command()
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option("--sha256", metavar="CHECKSUM", help="Refuse the file unless it has this checksum.")
@click.option("--url", help="The rule's first URL. Needed only if the rule sets a canonical_id of its own.")
@fleet_option
def add(fleet: Fleet, files: tuple[Path, ...], sha256: str | None, url: str | None) -> None:
    """Store files that were fetched by hand.

    \b
    Example:
      farm mirror add aws-sdk-cpp-1.7.336.tar.gz --sha256 758174f9...
    """
    if len(files) > 1 and (sha256 or url):
        raise BadInput("--sha256 and --url describe one file", remedy="Add the files one at a time.")
    for file in files:
        if not file.is_file() or not is_archive_name(file.name):
            cause = "this is a folder, a hidden file or an unfinished download"
            raise BadInput(cause, place=str(file), remedy="Name the archive itself, or rename it.")
    expected = None if sha256 is None else _parse_checksum(sha256)
    aliases = [] if url is None else [_file_name(url)]
    mirror = Mirror(fleet.mirrors, farm_home())
    for file in files:
        archive = mirror.add(file, expected=expected, aliases=aliases)
        click.echo(f"{archive.sha256}  {click.format_filename(file.name)}")


@command.command("list")
@json_option
@fleet_option
def list_archives(fleet: Fleet, as_json: bool) -> None:
    """List the archives, with their checksums.

    \b
    Example:
      farm mirror list
    """
    mirror = Mirror(fleet.mirrors, farm_home())
    archives = sorted(mirror.archives(), key=lambda archive: archive.names)
    if as_json:
        rows = [{"sha256": each.sha256, "size": each.size, "names": each.names} for each in archives]
        echo_json({"folder": str(mirror.folder), "archives": rows})
        return
    for archive in archives:
        names = ", ".join(map(click.format_filename, archive.names))
        click.echo(f"{archive.sha256}  {format_size(archive.size):>10}  {names}")
    if not archives:
        say(f"No archives in {mirror.folder}. `farm mirror add FILE` adds one.")


def _parse_checksum(typed: str) -> str:
    """As a rule's `sha256` or `integrity` has it."""
    text = typed.strip().strip("\"'")
    if match := re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})", text.lower()):
        return match[1]
    if match := re.fullmatch(r"sha256-([A-Za-z0-9+/]{43}=)", text):
        return base64.b64decode(match[1]).hex()
    remedy = "Give 64 hexadecimal digits, or an integrity that starts with `sha256-`."
    raise BadInput(f"{typed!r} is not a SHA-256 checksum", place="--sha256", remedy=remedy)


def _file_name(url: str) -> str:
    try:
        name = urlsplit(url.strip()).path.rpartition("/")[2]
    except ValueError:
        name = ""
    if not is_archive_name(name):
        raise BadInput("it does not end in a file name", place="--url", remedy="Copy it from Bazel's error.")
    return name
