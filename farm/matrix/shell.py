"""Turns a script's templates into references to environment variables, quoted to suit where each stands.

No value is part of the script, so a misjudged quote could split one into words, but never run it.
"""

import functools
import re
from dataclasses import dataclass

from farm.matrix.templates import Parts, Variable

# Stands for a variable while the script is scanned. The reader lets no file hold one.
_SLOT = "\0"
_HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\])+)""")
_CASE = re.compile(r"case\s+\S.{0,200}?\sin\s")
_WORD_START = " \t\n;&|("


@functools.lru_cache(maxsize=1024)
def to_script(parts: Parts) -> str:
    text = "".join(part if isinstance(part, str) else _SLOT for part in parts)
    if _SLOT not in text:
        return text
    names = iter([part.environment_name for part in parts if isinstance(part, Variable)])
    return re.sub(_SLOT, lambda _: f"${{{next(names)}}}", _Quoter(text).quote("command"))


@dataclass
class _Context:
    """The scan of a script is inside this construct, which decides how a variable is quoted."""

    kind: str
    """command, double (quotes), here (a here-document) or arithmetic."""
    closer: str = ""
    open_cases: int = 0


class _Quoter:
    """Copies a script, adding around each slot the quotes that make it one word."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._out: list[str] = []
        self._stack: list[_Context] = []
        self._here_documents: list[tuple[re.Match[str], int]] = []

    def quote(self, kind: str) -> str:
        self._stack = [_Context(kind)]
        while self._at < len(self._text):
            self._advance(self._stack[-1])
        return "".join(self._out)

    def _advance(self, context: _Context) -> None:
        if self._sees(_SLOT):
            self._take(1, f'"{_SLOT}"' if context.kind == "command" else _SLOT)
        elif self._sees("\\" + _SLOT):
            self._take(1, "\\\\")
        elif self._sees("\\"):
            self._take(2)
        elif context.closer and self._sees(context.closer) and not context.open_cases:
            self._take(len(self._stack.pop().closer))
        elif self._sees("$(("):
            self._open("$((", "arithmetic", "))")
        elif self._sees("$("):
            self._open("$(", "command", ")")
        elif self._sees("`"):
            self._open("`", "command", "`")
        elif context.kind == "command":
            self._advance_command(context)
        elif context.kind == "arithmetic" and self._sees("("):
            self._open("(", "arithmetic", ")")
        else:
            self._take(1)

    def _advance_command(self, context: _Context) -> None:
        starts_word = self._at == 0 or self._text[self._at - 1] in _WORD_START
        if self._sees('"'):
            self._open('"', "double", '"')
        elif self._sees("("):
            self._open("(", "command", ")")
        elif self._sees("'"):
            quoted = self._through("'", self._at + 1)
            self._take(len(quoted), quoted.replace(_SLOT, f"'\"{_SLOT}\"'"))
        elif starts_word and self._sees("#"):
            self._take(len(self._through("\n", self._at).rstrip("\n")))
        elif starts_word and _CASE.match(self._text, self._at):
            context.open_cases += 1  # Its patterns end with a `)` that closes nothing.
            self._take(4)
        elif starts_word and context.open_cases and self._sees("esac"):
            context.open_cases -= 1
            self._take(4)
        elif self._sees("<<<"):
            self._take(3)
        elif match := _HERE_DOCUMENT.match(self._text, self._at):
            self._here_documents.append((match, len(self._out)))
            self._take(len(match[0]))
        elif self._sees("\n"):
            self._take(1)
            while self._here_documents:
                self._here_document(*self._here_documents.pop(0))
        else:
            self._take(1)

    def _here_document(self, operator: re.Match[str], operator_index: int) -> None:
        dash, word = operator.groups()
        delimiter = re.sub(r"""['"\\]""", "", word)
        indent = "\t*" if dash else ""
        end = re.compile(f"(?m)^{indent}{re.escape(delimiter)}$").search(self._text, self._at)
        body = self._text[self._at : end.start() if end else None]
        ending = end[0] if end else ""
        if _SLOT not in body:
            self._take(len(body + ending))
        elif word == delimiter:
            self._take(len(body + ending), _Quoter(body).quote("here") + ending)
        else:
            # A quoted here-document expands nothing, so it becomes a plain one with all else escaped.
            self._out[operator_index] = f"<<{dash}FARM_END_OF_TEXT"
            self._take(len(body + ending), re.sub(r"[\\$`]", r"\\\g<0>", body) + "FARM_END_OF_TEXT")

    def _sees(self, text: str) -> bool:
        return self._text.startswith(text, self._at)

    def _through(self, closer: str, start: int) -> str:
        return self._text[self._at : self._text.find(closer, start) + 1 or None]

    def _open(self, opener: str, kind: str, closer: str) -> None:
        self._stack.append(_Context(kind, closer))
        self._take(len(opener))

    def _take(self, length: int, replacement: str | None = None) -> None:
        self._out.append(self._text[self._at : self._at + length] if replacement is None else replacement)
        self._at += length
