"""Turn a page's answers into HTML. Every link is relative, so the pages work under any prefix."""

import json
import re
from collections.abc import Mapping
from typing import Any, Final
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from store.queries.apps import used_of_measured
from store.queries.jobs import REGRESSED
from yarnline.web import wording
from yarnmodel import text, times
from yarnmodel.alerts import Match
from yarnmodel.states import BAD_ENDINGS, ENDINGS, ROUTINE_EXITS

# Plotly adds two style elements: an empty one that it fills by script, and one for maps.
_PLOTLY_STYLES: Final = (
    "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=' 'sha256-+T/hjl2XrgJTzSRmeB5fsPRFBPiVBrjXputZE8EKXwg='"
)
HEADERS: Final = {
    "Content-Security-Policy": f"default-src 'none'; script-src 'self'; style-src 'self' {_PLOTLY_STYLES}; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def _when(at: int | None) -> Markup:
    """The page's script puts it in the reader's zone."""
    if at is None:
        return Markup()
    return Markup('<time datetime="{}">{}</time>').format(stamp := times.rfc3339(at), stamp[:19].replace("T", " "))


def _with_times(sentence: str) -> Markup:
    """The instants in a note go into the reader's zone too."""
    parts = re.split(r"(\d{4}-\d\d-\d\dT[\d:.]{12}Z)", text.inert(sentence))
    return Markup().join(_when(times.parse_time(part, 0)) if place % 2 else part for place, part in enumerate(parts))


def _shown(value: object) -> object:
    return "" if value is None else text.inert(value) if type(value) is str else value


_templates: Final = Environment(
    loader=PackageLoader("yarnline.web"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "BAD_ENDINGS": BAD_ENDINGS,
    "ROUTINE_KILLS": ROUTINE_EXITS - {0},
    "ENDINGS": ENDINGS,
    "REGRESSED": REGRESSED,
}
_templates.globals["MATCH_KEYS"] = [name for name in Match.__struct_fields__ if name != "cluster"]
_templates.filters |= {
    "when": _when,
    "with_times": _with_times,
    "iso": times.rfc3339,
    "cause": wording.cause,
    "rule": wording.rule,
    "reason": wording.reason,
    "blame": wording.blame,
    "label": wording.label,
    "value": wording.value,
    "alert_summary": wording.alert_summary,
    "number": "{:,}".format,
    "money": lambda amount: "" if amount is None else f"{amount:,.2f}",
    "percent": lambda share: "" if share is None else f"{share:.0%}",
    "duration": lambda ms: "" if ms is None else times.duration(round(ms)),
    "memory": lambda mb: "" if mb is None else text.memory(mb),
    "gb_hours": lambda amount: text.gb_hours(amount) if amount else "",
    "amount": text.amount,
    "used": used_of_measured,
    "plural": text.plural,
    "data": json.dumps,
    "web_address": lambda url: url if url and url.lower().startswith(("http://", "https://")) else None,
}


def linker(request: Request, cluster: str | None, zone: str | None) -> Any:
    """A function from a path and its parameters to a link that works from this request's page, and keeps its view."""
    root = "../" * (request.scope["raw_path"].count(b"/") - 1) or "./"

    def link(path: str = "", given: Mapping[str, Any] | None = None, /, **more: Any) -> str:
        if path.startswith("/apps?"):  # An alert can link to a filtered list.
            path, given = "apps", dict(parse_qsl(path.partition("?")[2]))
        view = (
            {}
            if path.startswith("static/")
            else {"cluster": cluster} | ({} if path.startswith("api/") else {"tz": zone})
        )
        query = urlencode(
            {name: value for name, value in (view | dict(given or {}) | more).items() if value not in (None, "")}
        )
        return root + quote(path.lstrip("/")) + (f"?{query}" if query else "")

    return link


def render(template: str, context: Mapping[str, Any], status: int = 200) -> HTMLResponse:
    """This empties the context's lists.

    Jinja leaves its contexts in reference cycles. Thousands of rows would wait there for a full garbage collection,
    which is rare, and then stalls the recording.
    """
    page = _templates.get_template(f"{template}.html").render(context)
    for rows in (each for each in context.values() if isinstance(each, list)):
        rows.clear()
    return HTMLResponse(page, status, HEADERS)
