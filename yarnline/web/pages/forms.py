"""The pages' forms of filters."""

from typing import Final, NamedTuple

from store.reading.query import queries
from yarnmodel.causes import BLAMES
from yarnmodel.states import ENDINGS, OUTCOMES


class Field(NamedTuple):
    label: str
    hint: str = ""
    choices: tuple[str, ...] = ()
    """If it has any, `hint` stands for none."""


class Form(NamedTuple):
    query: str | None
    """Its other filters get a field too, when the address has them."""
    fields: tuple[str, ...]
    hints: dict[str, str] = {}  # noqa: RUF012


FIELDS: Final = {
    "search": Field("Text", "name, id, diagnostics"),
    "since": Field("Since", "2h ago, or 08:52"),
    "until": Field("Until", "now"),
    "at": Field("Or live at", "2026-12-31 03:00"),
    "node": Field("Host"),
    "outcome": Field("Outcome", "any", OUTCOMES),
    "ending": Field("Ending", "any", ENDINGS),
    "blame": Field("Blame", "any", BLAMES),
    "by": Field("By", "user", ("queue", "team", "job", "type", "tag")),
    "per": Field("Per", "whole window", ("hour", "day", "month")),
    "gb_hour_price": Field("Price of a GB-hour"),
    "vcore_hour_price": Field("Price of a vcore-hour"),
    "exact_signature": Field("Whole signature"),
    "failures": Field("Only failures", "no", ("true",)),
    "all": Field("Also old one-off jobs", "no", ("true",)),
    "tz": Field("Time zone"),
}
_MONTH, _DAY = {"since": "30d ago"}, {"since": "1d ago"}
FORMS: Final = {
    "apps": Form("apps", ("search", "user", "queue", "since", "until", "at", "outcome", "state", "cause")),
    "containers": Form("containers", ("app", "node", "ending", "exit_code", "since", "until", "at")),
    "failures": Form("failures", ("since", "until", "user", "queue", "blame"), _DAY),
    "timeline": Form(None, ("since", "until")),
    "signature": Form("failures", ("signature", "since", "until"), _MONTH),
    "nodes": Form("nodes", ("node", "state", "at")),
    "usage": Form("usage", ("by", "per", "since", "until", "user", "queue", "type", "gb_hour_price"), _MONTH),
    "charges": Form("charges", ("since", "until"), _MONTH),
    "jobs": Form("jobs", ("job", "user", "queue", "since", "until", "all")),
    "job": Form(None, ("job", "user", "since", "until")),
    "rule": Form(None, ("since", "until"), _DAY),
}


def field(name: str) -> Field:
    return FIELDS.get(name) or Field(name.replace("_", " ").capitalize())


def fields_of(page: str, given: dict[str, str]) -> dict[str, Field]:
    if (form := FORMS.get(page)) is None:
        return {}
    others = [each.name for each in queries()[form.query].filters if each.name in given] if form.query else []
    names = dict.fromkeys(name for name in (*form.fields, *others) if name not in ("tz", "sort", "part"))
    return {name: field(name)._replace(hint=form.hints.get(name, field(name).hint)) for name in names}
