"""Listens, and hands each request to the page that answers it."""

import asyncio
import signal
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import resources

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from farm.cache.access import check_listeners, tls_context
from farm.cache.settings import Address, Tls
from farm.errors import BadInput, FarmError, FleetError
from farm.history.team import TeamHistory
from farm.serve.guard import guard
from farm.serve.pages import Download, NoSuchPage, Pages
from farm.serve.team_metrics import TeamMetrics

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}
STATIC = {
    "page.css": ("farm.report", "templates", "text/css"),
    "page.js": ("farm.report", "templates", "text/javascript"),
    "site.css": ("farm.serve", "static", "text/css"),
    "live.js": ("farm.serve", "static", "text/javascript"),
    "log.js": ("farm.serve", "static", "text/javascript"),
}


@dataclass(frozen=True, kw_only=True)
class SiteSettings:
    """Says where the pages are served, and to whom."""

    listen: Address
    tls: Tls | None = None
    tokens: tuple[str, ...] = field(default=(), repr=False)
    allow_insecure: bool = False


def serve_site(settings: SiteSettings, history: TeamHistory, on_ready: Callable[[Address], None]) -> None:
    """Returns at SIGTERM or Ctrl-C."""
    # The cache's rule, since logs and wheels are as private as what it holds.
    if not settings.allow_insecure:
        check_listeners("the server", {"--listen": settings.listen}, settings.tls, settings.tokens)
    asyncio.run(_serve(settings, _application(settings, history), on_ready))


def _application(settings: SiteSettings, history: TeamHistory) -> web.Application:
    pages, metrics = Pages(history), TeamMetrics(history)

    @web.middleware
    async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except web.HTTPNotFound:
            error: FarmError = NoSuchPage("there is no such page")
        except FarmError as raised:
            error = raised
        status = 404 if isinstance(error, NoSuchPage) else 400 if isinstance(error, BadInput) else 503
        return web.Response(text=pages.error(error), status=status, content_type="text/html")

    async def scrape(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(metrics.scrape)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def log_text(request: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(pages.log_text, request.query, **request.match_info))

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    async def close(_: web.Application) -> None:
        metrics.close()

    any_host = bool(settings.allow_insecure or settings.tls)
    application = web.Application(middlewares=[guard(settings.tokens, any_host=any_host), explain_errors])
    application.on_response_prepare.append(add_headers)
    application.on_cleanup.append(close)
    cell = "/runs/{run_id}/cells/{cell_id}"
    application.add_routes(
        [
            web.get("/", _page(pages.runs, with_query=True)),
            web.get("/nodes", _page(pages.nodes)),
            web.get("/metrics", scrape),
            web.get("/static/{name}", _static),
            web.get("/runs/{run_id}", _page(pages.run)),
            web.get(f"{cell}/times", _page(pages.times)),
            web.get(f"{cell}/log", _page(pages.log)),
            web.get(f"{cell}/log.json", log_text),
            web.get(f"{cell}/log.txt", _download(pages.whole_log)),
            web.get(cell + "/files/{path:.+}", _download(pages.artifact)),
        ]
    )
    return application


def _page(render: Callable[..., str], *, with_query: bool = False) -> Handler:
    """Pages read SQLite and S3, which block, so each is made on a thread."""

    async def handle(request: web.Request) -> web.Response:
        arguments = {"query": request.query} if with_query else request.match_info
        text = await asyncio.to_thread(render, **arguments)
        response = web.Response(text=text, content_type="text/html")
        response.enable_compression()
        return response

    return handle


def _download(find: Callable[..., Download]) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        file = await asyncio.to_thread(find, **request.match_info)
        response = web.StreamResponse(headers={"Content-Type": "text/plain; charset=utf-8"})
        if file.name:  # A build can make any file, so none is shown as a page of this site.
            response.headers["Content-Type"], response.content_length = "application/octet-stream", file.size
            name = urllib.parse.quote(file.name, safe="")
            response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{name}"
        await response.prepare(request)
        try:
            while request.method == "GET" and (block := await asyncio.to_thread(next, file.blocks, b"")):
                await response.write(block)
        except (ConnectionError, FarmError):  # Only a broken connection can now say that it is not whole.
            if request.transport:
                request.transport.abort()
        return response

    return handle


async def _static(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in STATIC:
        raise web.HTTPNotFound
    package, folder, kind = STATIC[name]
    text = (resources.files(package) / folder / name).read_text(encoding="utf-8")
    return web.Response(text=text, content_type=kind)


async def _serve(
    settings: SiteSettings, application: web.Application, on_ready: Callable[[Address], None]
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    context = tls_context(settings.tls) if settings.tls else None
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.listen.host, settings.listen.port, ssl_context=context).start()
        except (OSError, UnicodeError) as error:
            remedy = "Give --listen a free port, and an address of this machine."
            raise FleetError(
                f"cannot listen: {error.args[-1]}", place=str(settings.listen), remedy=remedy
            ) from error
        on_ready(Address(settings.listen.host, runner.addresses[0][1]))
        await stop.wait()
    finally:
        await runner.cleanup()
