"""Replace the names of users, hosts, queues, apps and tags, the same way wherever each appears."""

import re
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from functools import cache
from string import ascii_lowercase
from typing import Any, Final

from yarnmodel.alerts import IN_A_TITLE
from yarnmodel.jobs import job_of
from yarnmodel.services import COMPONENT, INSTANCE

_NAMING: Final = {
    "user": (
        *("user", "killed_by", "livy_owner", "livy_proxy_user", "moved_by", "kill_asked_by", "actor"),
        *("acl_submit", "acl_administer", "acl_priority", "limited_users"),
    ),
    "host": ("node", "host", "master_host", "address", "rm", "livy_server", "submitted_from", "kill_asked_from"),
    "queue": ("queue",),
    "app": ("name", "component"),
    "job": ("job", "job_name"),
    "tag": ("tags",),
    "label": ("label", "labels", "default_label", "accessible_labels"),
    "rack": ("rack",),
    "cluster": ("cluster",),
}
_KIND_OF: Final = {field: kind for kind, fields in _NAMING.items() for field in fields}
_SEPARATORS: Final = {"user": r"[\s,]+", "queue": r"\.", "tag": "[:=]", "label": ",", "rack": "/"}
_KEPT: Final = frozenset(
    {
        *("", "*", "root", "default", "default-rack", "yarnline"),
        *("yarn", "hadoop", "hdfs", "mapred", "spark", "hive", "tez", "flink", "livy", "oozie"),
    }
)
"""These name nobody, and are in every stack trace."""
_FIXED: Final = frozenset(
    {
        *("state", "type", "final_status", "outcome", "cause", "blame", "ending", "version", "waiting_reason", "kind"),
        *("severity", "use", "action", "policy", "ordering", "auto_creation", "short_of_memory", "livy_state"),
        *("livy_ended", "livy_id", "change", "resource_seconds", "resources"),
    }
)
"""These fields hold one of YARN's or yarnline's own words."""
_ID: Final = re.compile(r"(?:application|appattempt|container|attempt|task|job)_e?\d+(?:_[mr\d]+)+")
_ADDRESSES: Final = re.compile(
    r"(?<=://)(?:[^\s/@]*@)?([\w.-]+)|(?<![\w.])((?:\d{1,3}\.){3}\d{1,3})(?!\w|\.\d)|\[([0-9a-fA-F]*:[0-9a-fA-F:]+:\w*)\]"
    r"|(?<![\w.(-])([\w-]++(?:\.[\w-]++)+)(?<!\.java)(?<!\.scala)(?<!\.py)(?=:\d{4,5}\b|/\d+\.\d+\.)"
    r"|(?<=\w@)([\w-]+(?:\.[\w-]+)+)"
)
_USERS: Final = re.compile(
    r"(?:/user/|/home/|/usercache/|\buser[=:] ?|\bby user )([\w.-]*\w)|\b([\w.-]+)(?=@[\w-]+\.[A-Za-z])"
)
_ACLS: Final = re.compile(r"acl_\w+=(.*?)(?=, [\w.-]+=|$)")
_HOST: Final = re.compile(r"(?:\w+://)?\[?(.*?)\]?(?::-?\d+(?:/.*)?)?", re.DOTALL)
_SHORT: Final = 7
_START: Final = 3


class Anonymiser:
    """It must `learn` every field before it can `replace` any. `rules` are the names of yarnline's own."""

    def __init__(self, rules: Container[str]) -> None:
        self.counts, self._rules = Counter[str](), rules
        self._aliases: dict[str, str] = {}
        self._in_text: dict[str, str] = {}
        """The aliases by their names in lower case."""
        self._by_start: defaultdict[str, list[str]] = defaultdict(list)
        self._learn_text, self._text = cache(self._learn_from_text), cache(lambda text: "".join(self._pieces(text)))

    def learn(self, field: str, value: Any) -> Any:
        if isinstance(value, dict):
            for name, each in value.items():
                self.learn(name, each)
                if name.startswith((COMPONENT, INSTANCE)):
                    self._add("app", name.partition(":")[2])
                elif _has_names_as_keys(field, each):
                    self.learn(field, name)
            if isinstance(value.get("name"), str) and (job := job_of({"name": value["name"]})):
                self._add("job", job)
        elif isinstance(value, list):
            for each in value:
                self.learn(field, each)
        elif isinstance(value, str) and field not in _FIXED:
            self._learn_text(_KIND_OF.get(field), value)
        return value

    def replace(self, field: str, value: Any) -> Any:
        if isinstance(value, dict):
            found = {self._key(field, name, each): self.replace(name, each) for name, each in value.items()}
            if isinstance(value.get("name"), str) and (job := job_of(value)) and field == "fields":
                found["job"] = self.replace("job", job)  # It can no longer be told from the name.
            return found
        if isinstance(value, list):
            return [self.replace(field, each) for each in value]
        if not isinstance(value, str) or field in _FIXED or (field == "rule" and value in self._rules):
            return value
        if field in ("source", "reason") and " " not in value:  # Like nm:HOST:PORT, or a fixed word.
            kind, colon, host = value.partition(":")
            return f"{kind}{colon}{self.replace('host', host)}"
        if kind := _KIND_OF.get(field) or "":
            return "".join(
                part if place % 2 else self._aliases.get(part, part) for place, part in enumerate(_parts(kind, value))
            )
        return self._text(value)

    def _key(self, field: str, name: str, value: Any) -> Any:
        if name.startswith((COMPONENT, INSTANCE)):
            return ":".join([name.partition(":")[0], self.replace("name", name.partition(":")[2])])
        return self.replace(field, name) if _has_names_as_keys(field, value) else name

    def _learn_from_text(self, kind: str | None, text: str) -> None:
        found = [(kind, text)] if kind else []
        found += (("host", each[each.lastindex or 0]) for each in _ADDRESSES.finditer(text))
        found += (("user", each[each.lastindex or 0]) for pattern in (_USERS, _ACLS) for each in pattern.finditer(text))
        for its_kind, names in found:
            for place, name in enumerate(_parts(its_kind, names)[::2]):
                self._add("domain" if its_kind == "host" and place == 2 else its_kind, name)

    def _add(self, kind: str, name: str) -> None:
        if name.lower() in _KEPT or name in self._aliases:
            return
        self.counts[kind] += 1
        self._aliases[name] = f"{kind}_{''.join(_letters(self.counts[kind]))}"
        # In free text a short number is far more often something else. A title has only the start of a long name.
        for spelling in (
            (name, name[:IN_A_TITLE]) if kind == "user" or not (name.isdigit() and len(name) < _SHORT) else ()
        ):
            if (lower := _lower(spelling)) not in self._in_text:
                self._in_text[lower] = self._aliases[name]
                insort(self._by_start[lower[:_START]], lower, key=lambda each: -len(each))

    def _pieces(self, text: str) -> Iterator[str]:
        """A long name is replaced even inside a word. YARN's ids stay, unless they are part of a name."""
        lower, at = _lower(text), 0
        while at < len(text):
            starting = (each for size in range(_START, 0, -1) for each in self._by_start.get(lower[at : at + size], ()))
            fitting = (each for each in starting if lower.startswith(each, at))
            name = next((each for each in fitting if len(each) >= _SHORT or _is_word(text, at, at + len(each))), "")
            kept = found[0] if (found := _ID.match(text, at)) else text[at]
            if len(name) >= len(kept):
                yield self._aliases.get(text[at : at + len(name)]) or self._in_text[name]
            else:
                yield kept
            at += max(len(name), len(kept))


def _parts(kind: str, text: str) -> list[str]:
    """The names in a field of this kind, with what stands between them in every second place."""
    if kind == "host" and (found := _HOST.fullmatch(text)):
        # A host can appear without its domain, and its domain after other names.
        short, dot, domain = (found[1], "", "") if re.match(r"\d+\.", found[1]) else found[1].partition(".")
        return ["", text[: found.start(1)], short, dot, domain, text[found.end(1) :]]
    return re.split(f"({_SEPARATORS[kind]})", text) if kind in _SEPARATORS else [text]


def _has_names_as_keys(field: str, value: Any) -> bool:
    return field == "limited_users" or (field == "labels" and isinstance(value, dict))


def _is_word(text: str, start: int, end: int) -> bool:
    def breaks(at: int) -> bool:
        if at in (0, len(text)):
            return True
        one, other = text[at - 1], text[at]
        return (
            not (one.isalnum() and other.isalnum())
            or one.isdigit() != other.isdigit()
            or (one.islower() and other.isupper())
        )

    return breaks(start) and breaks(end)


def _lower(text: str) -> str:
    """Unlike str.lower, this keeps every character in its place."""
    return "".join(each.lower()[0] for each in text)


def _letters(number: int) -> Iterator[str]:
    """An alias has no digits, which would be taken for a job's counter."""
    while number:
        number, letter = divmod(number - 1, len(ascii_lowercase))
        yield ascii_lowercase[letter]
