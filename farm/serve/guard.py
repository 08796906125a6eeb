"""Who may see the pages."""

import ipaddress
import urllib.parse
from collections.abc import Sequence

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from farm.cache.access import Tokens
from farm.cache.refusals import Unauthenticated

CHALLENGE = {"WWW-Authenticate": 'Basic realm="farm", charset="UTF-8"'}


def guard(tokens: Sequence[str], *, any_host: bool) -> Middleware:
    known = Tokens(write=(), read=tokens)

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any web site can point a name of its own at 127.0.0.1, and read an open server through a browser.
        if not (known.required or any_host or _names_loopback(request.host)):
            text = "This server answers only as localhost. Give it --token-file or --allow-insecure.\n"
            return web.Response(status=403, text=text)
        try:
            known.right_over_http(request.headers.get("Authorization", ""))
        except Unauthenticated:
            text = "Give a token: as the password, with any user name, or as `Authorization: Bearer TOKEN`.\n"
            return web.Response(status=401, text=text, headers=CHALLENGE)
        return await handler(request)

    return admit


def _names_loopback(host: str) -> bool:
    try:
        name = urllib.parse.urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
