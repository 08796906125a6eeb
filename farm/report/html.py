"""One page that needs no server, no network and no script, though a script adds filtering and sorting."""

import base64
import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from importlib import resources

import jinja2
from markupsafe import Markup

from farm.history.records import STEPS
from farm.report import layout
from farm.report.facts import RunFacts
from farm.report.text import Publisher, code_spans
from farm.units import counted, format_duration, format_size


def render(facts: RunFacts) -> str:
    templates = resources.files(__package__) / "templates"
    script = (templates / "page.js").read_text(encoding="utf-8")
    page = page_environment().get_template("page.html")
    return page.render(
        page_values(facts),
        style=Markup((templates / "page.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def page_values(facts: RunFacts) -> dict[str, object]:
    """What `page.html` needs, and any template that extends it."""
    cells = facts.run.cells
    return {
        "facts": facts,
        "run": facts.run,
        "changes": facts.changes,
        "numbers": {cell.id: number for number, cell in enumerate(cells)},
        "grids": layout.grids(cells),
        "lanes": layout.lanes(facts.run, facts.end),
        "ticks": layout.ticks(facts.seconds),
        "longest": max((cell.seconds for cell in cells), default=0),
    }


def page_environment(*packages: str) -> jinja2.Environment:
    """With the report's templates, unless one of `packages` has a template of the same name."""
    publish = Publisher()
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(it) for it in (*packages, "farm.report")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Every value passes through here on its way into the page. Markup is a macro's output, which has.
        finalize=lambda value: value if isinstance(value, Markup) else publish(str(value)),
    )
    filters: dict[str, Callable[..., object]] = {
        "brief": _brief,
        "code_spans": lambda text: code_spans(publish(text)),
        "counted": counted,
        "date": lambda at: datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "duration": format_duration,
        "grouped": "{:,}".format,
        "of": lambda part, whole: part / whole if whole else 0,
        "percent": "{:.0%}".format,
        "signed": lambda share: f"{share:+.0%}".replace("-", "\N{MINUS SIGN}"),
        "size": format_size,
        "spans": layout.spans,
        "width": "{:.3%}".format,
    }
    environment.filters.update(filters)
    environment.globals["WORK_STEPS"] = [step for step in STEPS if step != "queue"]
    return environment


def _brief(seconds: float) -> str:
    """A duration in four characters, for a tile of a large grid."""
    if seconds < 99.5:
        return f"{seconds:.0f}s"
    amount, unit = (seconds / 60, "m") if seconds < 99.5 * 60 else (seconds / 3600, "h")
    return f"{amount:.1f}{unit}" if amount < 9.95 else f"{amount:.0f}{unit}"
