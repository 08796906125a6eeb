"""The shapes of single values."""

import re

from farm.documents.shapes import TEXT, Shape, list_of, table_of
from farm.documents.tree import Text
from farm.units import parse_duration, parse_size

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def parse_boolean(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise ValueError(f"{text!r} is neither true nor false")
    return _TRUTH[text.lower()]


def parse_integer(text: str, *, least: int, most: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or not least <= int(text) <= most:
        raise ValueError(f"{text!r} is not a whole number from {least} to {most}")
    return int(text)


def parse_time_limit(text: str) -> float:
    if (seconds := parse_duration(text)) <= 0:
        raise ValueError("a time limit must be more than zero; leave it out for none")
    return seconds


def parse_s3_url(text: str) -> str:
    if not re.fullmatch(r"s3://[\w.-]+(/.*)?", text):
        raise ValueError("this is not of the form s3://BUCKET/PREFIX")
    return str(text)


def parse_labels(texts: tuple[str, ...]) -> frozenset[str]:
    return frozenset(label for text in texts for label in text.replace(",", " ").split())


def matching(pattern: str, description: str) -> Shape[Text]:
    """Text of a given form. The error does not repeat it, since it may be a secret."""

    def check(text: Text) -> Text:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {description}")
        return text

    return TEXT.then(check)


def count_up_to(most: int) -> Shape[int]:
    number = TEXT.then(lambda text: parse_integer(text, least=1, most=most))
    return Shape(number.read, {"type": ["integer", "string"], "minimum": 1})


STRING = TEXT.then(str)
STRINGS = list_of(STRING)
STRING_TABLE = table_of(STRING).then(lambda table: {str(key): value for key, value in table.items()})
BOOLEAN = Shape(TEXT.then(parse_boolean).read, {"type": ["boolean", "string"]})
COUNT = count_up_to(1_000_000)
SIZE = TEXT.then(parse_size)
TIME_LIMIT = TEXT.then(parse_time_limit)
PATH = TEXT.then(lambda text: text.place.path(text))
S3_URL = TEXT.then(parse_s3_url)
# It may not start with a dash, which ssh would take for an option.
HOST = matching(r"[\w:\[][\w.@:%,\[\]-]*", "a host name or an address").then(str)
LABELS = STRINGS.then(parse_labels)
VARIABLE_NAME = matching(r"[A-Za-z_][A-Za-z0-9_]*", "the name of an environment variable, such as CC")
