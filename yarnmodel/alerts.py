"""Alerts, and choosing among them."""

from collections.abc import Container
from typing import Final, Literal
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import asdict

from yarnmodel.ids import host_of, is_on
from yarnmodel.records import Evidence
from yarnmodel.states import full_queue, in_queue

Severity = Literal["critical", "warning"]
Wanted = str | list[str] | None

IN_A_TITLE: Final = 80
"""How much of an app's name an alert shows."""
ONE_OFF_LASTS_MS: Final = 3_600_000
"""How long something that happened, as against a condition, is shown as firing."""


class Finding(Struct, kw_only=True, omit_defaults=True):
    cluster: str
    rule: str
    subject: str
    """One alert at a time has this cluster, rule and subject."""
    severity: Severity
    summary: str
    description: str = ""
    entities: list[str] = []
    labels: dict[str, str] = {}
    tags: list[str] = []
    one_off: bool = False
    page: str = ""
    """Where to look, as a path of yarnline's own pages."""
    use: str = ""
    """If `rule` is a site's own name, the rule that it uses."""
    leak: Evidence | None = None
    """If it is a leak that only this rule can tell. `leaks` then lists it."""
    since: int = 0
    """When that leak began."""

    @property
    def page_url(self) -> str:
        """The page, quoted for a URL. Only a list's filters follow a question mark, and they are quoted already."""
        return self.page if self.page.startswith("/apps?") else quote(self.page)

    @property
    def kind(self) -> str:
        """Alerts of one kind share a notice. All that follows from one node's trouble is of one kind."""
        if "host" in self.labels and (self.use or self.rule) not in ("source_down", "container_localizing"):
            return f"{self.cluster}/host {self.labels['host']}"
        return f"{self.cluster}/{self.rule}/{self.labels.get('signature') or self.labels.get('cause', '')}"


class Alert(Struct):
    id: int
    finding: Finding
    started_at: int
    resolved_at: int | None


class Match(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """All that is given must hold. A list means any of them."""

    cluster: Wanted = None
    rule: Wanted = None
    severity: Wanted = None
    queue: Wanted = None
    user: Wanted = None
    type: Wanted = None
    tag: Wanted = None
    job: Wanted = None
    cause: Wanted = None
    blame: Wanted = None
    signature: Wanted = None
    host: Wanted = None
    entity: Wanted = None

    def given(self) -> dict[str, list[str]]:
        chosen = {name: value for name, value in asdict(self).items() if value is not None}
        return {name: [value] if isinstance(value, str) else value for name, value in chosen.items()}

    def covers(self, finding: Finding, queues: Container[str]) -> bool:
        """`queues` are the paths of the cluster's queues, which decide what a short name means."""
        own = {name: [value] for name, value in finding.labels.items()}
        own |= {"cluster": [finding.cluster], "rule": [finding.rule], "severity": [finding.severity]}
        own |= {"tag": finding.tags, "entity": finding.entities, "job": own.get("job_name", [])}
        own["host"] = [*own.get("host", []), *own.get("master_host", [])]
        return all(
            any(_fits(name, value, wanted, queues) for value in own.get(name, ()) for wanted in choices)
            for name, choices in self.given().items()
        )


class Silence(Struct):
    id: int
    since: int
    until: int
    actor: str
    reason: str
    match: Match


def _fits(name: str, value: str, wanted: str, queues: Container[str]) -> bool:
    if name == "queue":
        return in_queue(value, full_queue(wanted, queues))
    if name == "host":
        return is_on(value, host_of(wanted))
    return value == wanted if name in ("user", "job") else value.lower() == wanted.lower()
