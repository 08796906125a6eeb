"""Text from a build, made fit to publish."""

import os
import re
from collections.abc import Iterator

from farm.redaction import redact, secrets_among

# Controls, which XML forbids or a terminal obeys, and the marks that reverse the direction of later text.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Publisher:
    """Nodes mask their logs. This also covers what the controller wrote, with the secrets that it can see."""

    def __init__(self) -> None:
        self._secrets = secrets_among(os.environ.items())

    def __call__(self, text: str) -> str:
        return _UNPRINTABLE.sub("\ufffd", redact(text, self._secrets))


def code_spans(text: str) -> Iterator[tuple[str, bool]]:
    """The pieces of a message, and whether each stood between backticks."""
    for index, piece in enumerate(re.split(r"`([^`\n]+)`", text)):
        if piece:
            yield piece, index % 2 == 1
