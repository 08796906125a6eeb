"""`farm cache`: run the cache as a service, and look after its folder and bucket."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from farm.cache.disk.folder import stores_in
from farm.cache.disk.upkeep import Collected, FolderUpkeep, Usage, Verified
from farm.cache.limits import DEFAULT_DISK, MIB
from farm.cache.settings import Address, Settings, Tls
from farm.cli.options import chosen_config, config_option, json_option
from farm.cli.output import echo_json, say
from farm.errors import BadInput, FarmError
from farm.home import farm_home
from farm.units import format_size, parse_duration, parse_size

if TYPE_CHECKING:
    from farm.cache.s3.upkeep import BucketUpkeep

Places = Iterator["FolderUpkeep | BucketUpkeep"]


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """An option whose text is read by a function that raises ValueError."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


ADDRESS = Parsed("HOST:PORT", Address.parse)
SIZE = Parsed("SIZE", parse_size)
DURATION = Parsed("DURATION", parse_duration)
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def tls_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds a server's options for TLS, and passes the command the `tls` that they make."""

    @click.option("--tls-cert", type=FILE, help="The server's certificate chain, as PEM.")
    @click.option("--tls-key", type=FILE, help="Its private key, as PEM.")
    @click.option("--client-ca", type=FILE, help="Admit only clients with a certificate from this authority.")
    @functools.wraps(command)
    def with_tls(
        tls_cert: Path | None, tls_key: Path | None, client_ca: Path | None, **arguments: Any
    ) -> Any:
        if tls_cert and tls_key:
            return command(tls=Tls(certificate=tls_cert, key=tls_key, client_ca=client_ca), **arguments)
        if tls_cert or tls_key or client_ca:
            raise BadInput(
                "TLS needs a certificate and its key", remedy="Give both --tls-cert and --tls-key."
            )
        return command(tls=None, **arguments)

    return with_tls


@click.group()
def command() -> None:
    """Serve and maintain the build cache.

    \b
    Example:
      farm cache serve --listen 127.0.0.1:9092 --dir /var/cache/farm
    """


@command.command()
@click.option("--listen", type=ADDRESS, required=True, help="Where to serve gRPC.")
@click.option("--dir", "folder", type=FOLDER, required=True, help="The cache's folder, on a local disk.")
@click.option(
    "--s3", metavar="s3://BUCKET/PREFIX", help="The durable tier. Keys come from the AWS_* settings."
)
@click.option("--max-size", type=SIZE, default=DEFAULT_DISK, help="The folder's size limit. Default: 100GiB.")
@click.option("--http-listen", type=ADDRESS, help="Where to serve HTTP too, for Bazel, ccache and sccache.")
@click.option("--metrics-listen", type=ADDRESS, help="Where to serve /metrics for Prometheus.")
@tls_options
@click.option("--token-file", type=FILE, help="Read-write tokens, one a line.")
@click.option("--read-token-file", type=FILE, help="Read-only tokens, one a line.")
@click.option("--allow-insecure", is_flag=True, help="Listen beyond loopback without TLS or without tokens.")
@click.option(
    "--allow-download-host",
    "download_hosts",
    metavar="HOST",
    multiple=True,
    help="Fetch archives for Bazel from this host, or from *.DOMAIN. Repeatable.",
)
def serve(token_file: Path | None, read_token_file: Path | None, **plain: Any) -> None:
    """Run a Bazel remote cache until SIGTERM or Ctrl-C.

    \b
    Example:
      farm cache serve --listen 127.0.0.1:9092 --dir /var/cache/farm \\
          --s3 s3://builds/cache --max-size 200GiB
      bazel build --remote_cache=grpc://127.0.0.1:9092 //...
    """
    from farm.cache import access, server

    settings = Settings(
        write_tokens=access.read_tokens(token_file) if token_file else (),
        read_tokens=access.read_tokens(read_token_file) if read_token_file else (),
        **plain,
    )
    if settings.max_size < MIB:
        cause = f"{format_size(settings.max_size)} is too small for a cache"
        raise BadInput(cause, place="--max-size", remedy="Give at least 1MiB, with its unit: 10GiB.")
    scheme = "grpcs" if settings.tls else "grpc"
    note = server.serve(
        settings,
        on_ready=lambda address: say(f"Serving the cache at {scheme}://{address}"),
        on_progress=say,
    )
    if note:
        say(note)


def _places(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that name caches, and passes the command those `places`."""
    folder_help = "A cache folder. With neither this nor --s3: the fleet file's, else FARM_HOME/cache."

    @click.option("--dir", "folder", type=FOLDER, help=folder_help)
    @click.option("--s3", metavar="s3://BUCKET/PREFIX", help="A cache in S3.")
    @config_option
    @json_option
    @functools.wraps(command)
    def with_places(folder: Path | None, s3: str | None, config: str | None, **arguments: Any) -> Any:
        return command(_upkeep(folder, s3, config), **arguments)

    return with_places


@command.command()
@_places
def stats(places: Places, as_json: bool) -> None:
    """Show what a cache holds.

    \b
    Example:
      farm cache stats --dir /var/cache/farm --s3 s3://builds/cache
    """
    usages = [place.usage() for place in places]
    if as_json:
        _print_json(usages)
        return
    for usage in usages:
        click.echo(usage.place)
        click.echo(f"  results         {usage.results:,}")
        click.echo(f"  blobs           {usage.blobs:,}")
        click.echo(f"  size            {format_size(usage.bytes)}")
        if usage.oldest_use:
            click.echo(f"  oldest use      {datetime.fromtimestamp(usage.oldest_use):%Y-%m-%d %H:%M}")
        if usage.backlog_objects:
            click.echo(f"  waiting for S3  {usage.backlog_objects:,} ({format_size(usage.backlog_bytes)})")


@command.command()
@_places
@click.option("--max-size", type=SIZE, help="Remove the least recently used until this much is left.")
@click.option("--unused-for", type=DURATION, help="Remove what has not been used for this long, such as 30d.")
def gc(places: Places, as_json: bool, max_size: int | None, unused_for: float | None) -> None:
    """Remove old entries. Safe while servers run.

    \b
    Example:
      farm cache gc --s3 s3://builds/cache --unused-for 30d --max-size 2TiB
    """
    if max_size is None and unused_for is None:
        raise BadInput("gc needs to know what to remove", remedy="Give --max-size, --unused-for or both.")
    outcomes = [place.collect(max_size=max_size, unused_for=unused_for) for place in places]
    if as_json:
        _print_json(outcomes)
        return
    for each in outcomes:
        click.echo(
            f"{each.place}: freed {format_size(each.freed_bytes)}, kept {format_size(each.kept_bytes)}"
        )
        if max_size is not None and each.kept_bytes > max_size:
            click.echo("  The rest is too recently used to remove safely, or is waiting for S3.")


@command.command()
@_places
def verify(places: Places, as_json: bool) -> None:
    """Check every entry's hash. Removes damaged ones, and then exits with 1.

    \b
    Example:
      farm cache verify --dir /var/cache/farm
    """
    outcomes = [place.verify() for place in places]
    if as_json:
        _print_json(outcomes)
    else:
        for each in outcomes:
            click.echo(f"{each.place}: {each.checked:,} checked, {len(each.damaged):,} damaged")
    if any(each.damaged for each in outcomes):
        remedy = "They were removed, and builds will replace them. If it happens again, check the storage."
        raise FarmError("the cache held damaged entries", remedy=remedy)


def _upkeep(folder: Path | None, s3: str | None, config: str | None) -> Places:
    if folder or not s3:
        yield from map(FolderUpkeep, stores_in(folder or _fleets_folder(config) or farm_home() / "cache"))
    if s3:
        from farm.cache.s3.upkeep import BucketUpkeep

        yield BucketUpkeep(s3)


def _fleets_folder(config: str | None) -> Path | None:
    """A fleet file that is only lying there, and cannot be read, does not keep anyone from their cache."""
    from farm.config.fleet_file import load_fleet

    chosen = chosen_config(config)
    try:
        return load_fleet(chosen).cache.dir
    except BadInput as error:
        if chosen:
            raise
        say(f"warning: the fleet file's `cache.dir`, if it has one, is not used: {error}")
        return None


def _print_json(records: Sequence[Usage | Collected | Verified]) -> None:
    echo_json({"stores": [asdict(record) for record in records]})
