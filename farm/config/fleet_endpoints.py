"""The keys of `farm.yaml` that name a gRPC service and its secrets. No error here repeats a value."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from farm.config.fleet import Endpoint
from farm.documents.encoding import read_text
from farm.documents.scalars import PATH, STRING, VARIABLE_NAME, matching
from farm.documents.shapes import TEXT, Shape, either, record, table_of
from farm.documents.tree import Text
from farm.errors import BadInput


def build_endpoint(
    url: str,
    token_env: str | None = None,
    token_file: str | None = None,
    headers: Mapping[Text, str] | None = None,
    **settings: Any,
) -> Endpoint:
    # gRPC refuses header names with capitals.
    secrets = {name.lower(): value for name, value in (headers or {}).items()}
    if sum(map(bool, (token_env, token_file, secrets.get("authorization")))) > 1:
        raise ValueError("give only one of `token_env`, `token_file` and an `authorization` header")
    if token := token_env or token_file:
        secrets["authorization"] = f"Bearer {token}"
    if ("client_certificate" in settings) != ("client_key" in settings):
        raise ValueError("`client_certificate` and `client_key` go together")
    if not url.startswith(("grpcs:", "https:")) and settings.keys() & {
        "ca_certificate",
        "client_certificate",
    }:
        raise ValueError("certificates need a grpcs:// URL")
    return Endpoint(url=url.rstrip("/"), headers=secrets, **settings)


def _secret(value: str) -> str:
    if not re.fullmatch(r"[ -~]+", value.strip()):
        raise ValueError("the secret must be one line of ASCII text, and not empty")
    return value.strip()


def _from_environment(name: Text) -> str:
    if name not in os.environ:
        raise name.place.error(
            "the environment variable named here is not set",
            "Export it. This key takes the variable's name, not the secret itself.",
        )
    return _secret(os.environ[name])


def _from_file(path: Text) -> str:
    try:
        return _secret(read_text(path.place.path(path)))
    except BadInput as error:
        raise path.place.error(error.cause, "This key takes a file's path, not the secret itself.") from None


def _one_source(**sources: str) -> str:
    if len(sources) != 1:
        raise ValueError("give either `env` or `file`")
    return sources.popitem()[1]


def _existing(path: Path) -> Path:
    if not os.path.isfile(path):
        raise ValueError("there is no such file")
    return path


_FROM_ENVIRONMENT = VARIABLE_NAME.then(_from_environment)
_FROM_FILE = TEXT.then(_from_file)
_HEADER = either(STRING.then(_secret), record(_one_source, {"env": _FROM_ENVIRONMENT, "file": _FROM_FILE}))
_HOST = r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?"
_URL = matching(
    rf"grpcs?://{_HOST}/?|https?://{_HOST}(/[\w./-]*)?",
    "grpc://HOST:PORT, grpcs://HOST:PORT or an HTTP URL, with any secret under `token_env` or `headers`",
)

ENDPOINT_KEYS: Mapping[str, Shape[Any]] = {
    "url": _URL.about("grpc://HOST:PORT, or grpcs:// for TLS. A cache may be http(s):// too."),
    "instance": STRING.about("The Remote Execution API's instance name."),
    "token_env": _FROM_ENVIRONMENT.about("The environment variable that holds a bearer token."),
    "token_file": _FROM_FILE.about("The file that holds a bearer token."),
    "headers": table_of(
        _HEADER, matching(r"[A-Za-z0-9_.-]+", "`NAME: VALUE`, with a space after the colon")
    ).about("More headers. Each is text, {env: NAME} or {file: PATH}."),
    "ca_certificate": PATH.then(_existing).about("The authority that signed the service's certificate."),
    "client_certificate": PATH.then(_existing).about("For mutual TLS."),
    "client_key": PATH.then(_existing).about("For mutual TLS."),
}
