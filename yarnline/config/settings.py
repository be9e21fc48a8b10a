"""Settings. Flags outrank YARNLINE_* variables, which outrank the file."""

import getpass
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Any, Final
from urllib.parse import quote

from collectors.push.options import PushOptions
from streams.leaks import Graces
from yarnline.alerts.configuration import Receiver, check, read_own_rules, read_receivers, read_rules
from yarnline.alerts.rule import Rule
from yarnline.config import values
from yarnmodel.alerts import Match
from yarnmodel.billing import Billing, Price, Team
from yarnmodel.causes import SiteCause
from yarnmodel.errors import UsageError
from yarnmodel.ids import SLOTS
from yarnmodel.jobs import SiteJob

DEFAULT_CLUSTER: Final = "default"
_ARRAYS: Final = ("receivers", "rules", "causes", "jobs", "teams", "prices")
_FILE_LIMIT: Final = 2**20
_FLAGS: Final = {"archive_to": "--to", "archive_after": "--older-than"}


def _setting(
    key: str, parse: Callable[[object], Any], default: Any = None, path: bool = False, secret: bool = False
) -> Any:
    """`key` is its place in the file. A `path` there is taken from the file's own folder.

    A `secret` has no flag, which would show in the list of processes. With `_file` added, its name gives its file.
    """
    return field(
        default=default, repr=not secret, metadata={"key": key, "parse": parse, "path": path, "secret": secret}
    )


@dataclass(frozen=True)
class Settings:
    db: str | None = _setting("db", values.as_text, path=True)
    db_password: str | None = _setting("db_password", values.as_text, secret=True)
    cluster: str | None = _setting("cluster", values.as_cluster)
    listen: tuple[str, int] | None = _setting("listen", values.as_address)
    rm: tuple[str, ...] = _setting("yarn.rm", values.as_texts, ())
    interval: int | None = _setting("yarn.interval", values.as_interval)
    auth: str = _setting("yarn.auth", values.one_of("simple", "kerberos", "basic"), "simple")
    keytab: str | None = _setting("yarn.keytab", values.as_text, path=True)
    principal: str | None = _setting("yarn.principal", values.as_text)
    yarn_password: str | None = _setting("yarn.password", values.as_text, secret=True)
    yarn_user: str | None = _setting("yarn.user", values.as_text)
    ca_file: str | None = _setting("yarn.ca_file", values.as_text, path=True)
    cert_file: str | None = _setting("yarn.cert_file", values.as_text, path=True)
    key_file: str | None = _setting("yarn.key_file", values.as_text, path=True)
    timeline_listen: tuple[str, int] | None = _setting("timeline.listen", values.as_address)
    timeline_senders: tuple[str, ...] = _setting("timeline.senders", values.as_texts, ())
    timeline_cert_file: str | None = _setting("timeline.cert_file", values.as_text, path=True)
    timeline_key_file: str | None = _setting("timeline.key_file", values.as_text, path=True)
    timeline_ca_file: str | None = _setting("timeline.ca_file", values.as_text, path=True)
    timeline_client_names: tuple[str, ...] = _setting("timeline.client_names", values.as_texts, ())
    timeline_keytab: str | None = _setting("timeline.keytab", values.as_text, path=True)
    timeline_principals: tuple[str, ...] = _setting("timeline.principals", values.as_texts, ())
    shard: tuple[int, int] = _setting("yarn.shard", values.as_shard, (1, 1))
    token: str | None = _setting("token", values.as_token, secret=True)
    act_token: str | None = _setting("act_token", values.as_token, secret=True)
    proxy_addresses: tuple[IPv4Network | IPv6Network, ...] = _setting("proxy.addresses", values.as_networks, ())
    proxy_header: str = _setting("proxy.header", values.as_text, "X-Forwarded-User")
    proxy_actors: tuple[str, ...] = _setting("proxy.actors", values.as_texts, ())
    query_limit: int = _setting("query_limit", values.as_interval, 20_000)
    keep_containers: int | None = _setting("keep.containers", values.as_duration)
    keep_apps: int | None = _setting("keep.apps", values.as_duration)
    archive_to: str | None = _setting("archive.to", values.as_archive, path=True)
    archive_after: int = _setting("archive.after", values.as_duration, 7 * 86_400_000)
    scrub_patterns: tuple[re.Pattern[str], ...] = _setting("scrub.patterns", values.as_patterns, ())
    url: str | None = _setting("url", values.as_web_address)
    log_tails: bool = _setting("yarn.log_tails", values.yes_or_no, True)
    log_server: str | None = _setting("yarn.log_server", values.as_server)
    causes: tuple[SiteCause, ...] = _setting("causes", values.as_causes, ())
    measure: bool = _setting("yarn.measure", values.yes_or_no, True)
    jobs: tuple[SiteJob, ...] = _setting("jobs", values.as_jobs, ())
    teams: tuple[Team, ...] = _setting("teams", values.as_teams, ())
    prices: tuple[Price, ...] = _setting("prices", values.as_prices, ())
    livy: tuple[str, ...] = _setting("livy.servers", values.as_texts, ())
    leaks_app_after: int = _setting("leaks.app_after", values.as_duration, Graces.app)
    leaks_container_after: int = _setting("leaks.container_after", values.as_duration, Graces.container)
    leaks_queue_after: int = _setting("leaks.queue_after", values.as_duration, Graces.queue)
    group_wait: int = _setting("alerts.group_wait", values.as_duration, 10_000)
    heartbeat: str | None = _setting("alerts.heartbeat", values.as_web_address, secret=True)
    heartbeat_every: int = _setting("alerts.heartbeat_every", values.as_interval, 60_000)
    rule_tables: tuple[Rule, ...] | None = _setting("alerts", read_rules)
    own_rules: tuple[Rule, ...] = _setting("rules", read_own_rules, ())
    receivers: tuple[Receiver, ...] = _setting("receivers", read_receivers, ())
    kill_leaked_apps: bool = _setting("kill.leaked_apps", values.yes_or_no, False)
    kill_dry_run: bool = _setting("kill.dry_run", values.yes_or_no, False)
    kill_queues: tuple[str, ...] = _setting("kill.queues", values.as_texts, ())
    kill_users: tuple[str, ...] = _setting("kill.users", values.as_texts, ())
    kill_kinds: tuple[str, ...] = _setting("kill.kinds", values.as_livy_kinds, ("batch", "session"))
    kill_per_hour: int = _setting("kill.per_hour", values.as_number(1000), 10)
    kafka: tuple[str, ...] = _setting("kafka.servers", values.as_brokers, ())
    kafka_prefix: str = _setting("kafka.prefix", values.as_prefix, "yarnline")
    kafka_partitions: int = _setting("kafka.partitions", values.as_number(SLOTS), 4)
    kafka_replication: int | None = _setting("kafka.replication", values.as_number(100))
    kafka_stall_after: int = _setting("kafka.stall_after", values.as_interval, 60_000)
    kafka_tls: bool | None = _setting("kafka.tls", values.yes_or_no)
    kafka_ca_file: str | None = _setting("kafka.ca_file", values.as_text, path=True)
    kafka_cert_file: str | None = _setting("kafka.cert_file", values.as_text, path=True)
    kafka_key_file: str | None = _setting("kafka.key_file", values.as_text, path=True)
    kafka_sasl: str | None = _setting("kafka.sasl", values.one_of("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"))
    kafka_user: str | None = _setting("kafka.user", values.as_text)
    kafka_password: str | None = _setting("kafka.password", values.as_text, secret=True)

    @property
    def store(self) -> str:
        if self.db and self.db_password and "://" in self.db:
            return f"{self.db}{'&' if '?' in self.db else '?'}password={quote(self.db_password, safe='')}"
        if self.db:
            return self.db
        from platformdirs import user_data_path

        return str(user_data_path("yarnline") / "yarnline.db")

    @property
    def hadoop_user(self) -> str:
        """The user is chosen as Hadoop's own clients choose it."""
        return self.yarn_user or os.environ.get("HADOOP_USER_NAME") or login_name()

    @property
    def authenticates(self) -> bool:
        return bool(self.token or self.act_token or self.proxy_addresses)

    @property
    def push(self) -> PushOptions | None:
        if self.timeline_listen is None:
            return None
        return PushOptions(*(getattr(self, f"timeline_{name}") for name in PushOptions._fields))

    @property
    def billing(self) -> Billing:
        return Billing(self.teams, self.prices)

    @property
    def graces(self) -> Graces:
        return Graces(self.leaks_app_after, self.leaks_container_after, self.leaks_queue_after)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (*(self.rule_tables or read_rules({})), *self.own_rules)

    def check(self, match: Match, more_rules: Iterable[str] = ()) -> None:
        """Raises ValueError if the match has a word that nothing can have."""
        check(match, self.causes, (*(rule.title for rule in self.own_rules), *more_rules))

    def __post_init__(self) -> None:
        if self.kill_leaked_apps and not (self.kill_queues or self.kill_users):
            raise UsageError("[kill] leaked_apps must be told where it may kill. Add queues = [...] or users = [...].")
        matches = [each.match for each in self.receivers]
        rules = (*(self.rule_tables or ()), *self.own_rules)
        for match in matches + [each for rule in rules for each in (rule.match, rule.unless) if each]:
            try:
                self.check(match)
            except ValueError as error:
                raise UsageError(f"In a match of the settings, {error}.") from error


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid-{os.getuid()}"


def load(flags: Mapping[str, Any], environment: Mapping[str, str]) -> Settings:
    named = flags.get("config") or environment.get("YARNLINE_CONFIG")
    path = Path(named).expanduser() if named else None
    saved = _read(path) if path else {}
    found = {}
    for setting in fields(Settings):
        key, variable = setting.metadata["key"], f"YARNLINE_{setting.name.upper()}"
        candidates = [  # The last that is given counts.
            (f"{key} in {path}", saved.get(key), path),
            (variable, environment.get(variable) or None, None),
            (_FLAGS.get(setting.name, f"--{setting.name.replace('_', '-')}"), flags.get(setting.name), None),
        ]
        if setting.metadata["secret"] and path and (name := saved.get(f"{key}_file")):
            candidates.insert(1, (str(name), _read_text(path.parent / Path(str(name)).expanduser()), None))
        if setting.metadata["secret"] and (name := environment.get(f"{variable}_FILE")):
            candidates.append((name, _read_text(Path(name)), None))
        for origin, given, file in candidates:
            if given is not None:
                try:
                    value = setting.metadata["parse"](given)
                except ValueError as error:
                    raise UsageError(f"{origin}: {error}.") from error
                if file and setting.metadata["path"] and "://" not in value:
                    value = str(file.parent / Path(value).expanduser())
                found[setting.name] = value
    return Settings(**found)


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_FILE_LIMIT + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the option or setting that names it.") from error
    except UnicodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > _FILE_LIMIT:
        raise UsageError(f"{path} is over 1 MiB, which is too large for settings. Is it the right file?")
    return text


def _read(path: Path) -> dict[str, Any]:
    text = _read_text(path)
    try:
        saved = dict(_flatten(tomllib.loads(text)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        pasted = re.search("[\u00a0\u200b\u2018\u2019\u201c\u201d]", text)
        advice = "Retype its curly quotes or no-break spaces" if pasted else 'Write each setting like name = "value"'
        raise UsageError(f"{path} is not valid TOML: {error}. {advice}.") from error
    keys = [setting.metadata["key"] for setting in fields(Settings)]
    keys += [f"{setting.metadata['key']}_file" for setting in fields(Settings) if setting.metadata["secret"]]
    for unknown in saved.keys() - set(keys):
        from difflib import get_close_matches

        moved = [key for key in keys if key.rpartition(".")[2] == unknown.rpartition(".")[2]]
        near = get_close_matches(unknown, moved or keys, 1, 0 if moved else 0.6)
        advice = f"Did you mean {_place(near[0])}?" if near else f"The settings are: {', '.join(keys)}."
        raise UsageError(f"{path}: there is no setting {unknown!r}. {advice}")
    return saved


def _place(key: str) -> str:
    table, _, name = key.rpartition(".")
    return f"{name} under [{table}]" if table else f"{name}, above the first [table]"


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if prefix + name == "alerts" and isinstance(value, dict):  # Its own tables are rules, and are read whole.
            yield name, {rule: inner for rule, inner in value.items() if isinstance(inner, dict)}
            yield from ((f"alerts.{key}", inner) for key, inner in value.items() if not isinstance(inner, dict))
        elif isinstance(value, dict) and prefix + name not in _ARRAYS:
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
