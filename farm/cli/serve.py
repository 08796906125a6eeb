"""`farm serve`."""

import contextlib
from pathlib import Path

import click

from farm.cache.settings import Address, Tls
from farm.cli.cache import ADDRESS, FILE, tls_options
from farm.cli.options import chosen_config, config_option
from farm.cli.output import say
from farm.errors import BadInput
from farm.home import farm_home


@click.command()
@click.option("--listen", type=ADDRESS, default="127.0.0.1:8080", show_default=True, help="Where to serve.")
@click.option(
    "--history", "url", metavar="s3://BUCKET/PREFIX", help="The shared history. Default: the fleet file's."
)
@tls_options
@click.option("--token-file", type=FILE, help="Tokens, one a line. A browser asks for one as the password.")
@click.option("--allow-insecure", is_flag=True, help="Listen beyond loopback without TLS or without tokens.")
@config_option
def command(
    listen: Address,
    url: str | None,
    tls: Tls | None,
    token_file: Path | None,
    allow_insecure: bool,
    config: str | None,
) -> None:
    """Serve read-only web pages of runs, logs and nodes, until SIGTERM or Ctrl-C.

    They show this FARM_HOME's runs, and those of the fleet file's `history`.

    \b
    Examples:
      farm serve --listen 127.0.0.1:8080
      farm serve --listen 0.0.0.0:8443 --tls-cert farm.pem --tls-key farm.key --token-file tokens
    """
    from farm.cache.access import read_tokens
    from farm.config.fleet import HistorySpec
    from farm.config.fleet_file import load_history
    from farm.documents.scalars import parse_s3_url
    from farm.history.team import TeamHistory
    from farm.serve.server import SiteSettings, serve_site

    settings = SiteSettings(
        listen=listen,
        tls=tls,
        tokens=read_tokens(token_file) if token_file else (),
        allow_insecure=allow_insecure,
    )
    try:
        spec = HistorySpec(s3=parse_s3_url(url)) if url else load_history(chosen_config(config))
    except ValueError as error:
        raise BadInput(str(error), place="--history", remedy="Give the fleet file's `history`.") from None
    scheme = "https" if settings.tls else "http"
    with contextlib.closing(TeamHistory(farm_home(), spec, say)) as history:
        serve_site(settings, history, lambda address: say(f"Serving {scheme}://{address}/"))
