"""`farm metrics`."""

import signal
import sys

import click

from farm.cache.settings import Address
from farm.cli.cache import ADDRESS
from farm.cli.output import say
from farm.home import farm_home


@click.group("metrics")
def command() -> None:
    """Export build metrics for Prometheus.

    \b
    Example:
      farm metrics serve --listen 127.0.0.1:9464
    """


@command.command()
def show() -> None:
    """Print the metrics of past and current runs, in Prometheus's text format.

    \b
    Example:
      farm metrics show | grep farm_cell_duration_seconds
    """
    from farm.metrics.families import as_text
    from farm.metrics.ledger import current_samples

    click.echo(as_text(current_samples(farm_home())), nl=False)


@command.command()
@click.option(
    "--listen",
    type=ADDRESS,
    default="127.0.0.1:9464",
    show_default=True,
    help="The address to serve on.",
)
def serve(listen: Address) -> None:
    """Serve the metrics of past and current runs at /metrics, until stopped.

    Run it as the user who runs the builds, with the same FARM_HOME. It asks for no password.

    \b
    Example:
      farm metrics serve --listen 0.0.0.0:9464
    """
    from farm.metrics.server import MetricsServer

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with MetricsServer(farm_home(), listen.host, listen.port) as server:
        server.scrape()  # Counts a long history now, not within Prometheus's timeout.
        bound = Address(listen.host, server.socket.getsockname()[1])
        say(f"Serving http://{bound}/metrics")
        server.serve_forever()
