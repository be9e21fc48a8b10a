"""Read one setting's value, from a flag, a variable or the file. Each raises ValueError with what is wrong."""

import re
from collections.abc import Callable
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Any, Final, TypeVar
from urllib.parse import urlsplit

import msgspec

from yarnmodel.billing import Price, Team
from yarnmodel.causes import SiteCause
from yarnmodel.jobs import SiteJob
from yarnmodel.times import parse_duration

Table = TypeVar("Table")


def checked(kind: Any, must_be: str) -> Callable[[object], Any]:
    """A value of this type. Text, as from a flag or a variable, is converted."""

    def parse(value: object) -> Any:
        try:
            return msgspec.convert(value.strip() if isinstance(value, str) else value, kind, strict=False)
        except msgspec.ValidationError:
            raise ValueError(f"it must be {must_be}") from None

    return parse


def matching(pattern: str, must_be: str) -> Callable[[object], Any]:
    return checked(Annotated[str, msgspec.Meta(pattern=rf"\A(?:{pattern})\Z")], must_be)


def as_number(most: int) -> Callable[[object], Any]:
    parse = checked(Annotated[int, msgspec.Meta(ge=1, le=most)], f"a whole number from 1 to {most}")
    return lambda value: parse(value.lstrip("0") if isinstance(value, str) else value)


as_text: Final[Callable[[object], str]] = matching(r"[^\0]+", "some text, in quotes in a file")
as_cluster: Final = matching(r"\w[\w .-]{0,99}", "a cluster's name: up to 100 letters, digits, dots and dashes")
as_prefix: Final = matching(
    r"[A-Za-z0-9._-]{1,200}", "fit for a topic's name: letters, digits, dots, dashes and underscores"
)
as_token: Final = matching(r"[!-~]{16,}", "16 or more ASCII characters. Make one with: openssl rand -hex 16")
yes_or_no: Final = checked(bool, "true or false")


def as_texts(value: object) -> tuple[str, ...]:
    listed = value if isinstance(value, list) else [value]
    return tuple(part for item in listed for part in as_text(item).replace(",", " ").split())


def as_interval(value: object) -> int:
    if not 50 <= (interval := parse_duration(str(value))) <= 86_400_000:
        raise ValueError("it must be between 0.05s and 1d")
    return interval


def as_duration(value: object) -> int:
    return parse_duration(str(value))


def as_web_address(value: object) -> str:
    if not re.fullmatch(r"https?://\S+", address := as_text(value)):
        raise ValueError("it must begin with http:// or https://")
    return address.rstrip("/")


def as_networks(value: object) -> tuple[IPv4Network | IPv6Network, ...]:
    return tuple(map(ip_network, as_texts(value)))


def as_livy_kinds(value: object) -> tuple[str, ...]:
    return tuple(map(one_of("batch", "session"), as_texts(value)))


def as_address(value: object) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[?([\w.:-]*?)\]?:)?([0-9]{1,5})", str(value).strip())
    if not match or int(match[2]) > 65535:
        raise ValueError(f"{value!r} is not an address to listen on. Write it like 127.0.0.1:8470")
    return match[1] or "127.0.0.1", int(match[2])


def one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        for choice in choices:
            if as_text(value).lower() == choice.lower():
                return choice
        raise ValueError(f"it can be {' or '.join(choices)}")

    return parse


def as_brokers(value: object) -> tuple[str, ...]:
    for broker in (brokers := as_texts(value)):
        if not re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?", broker):
            raise ValueError("a broker is written like kafka.example.com:9092")
    return brokers


def as_shard(value: object) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", str(value).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError("write it like 1/3, 2/3 or 3/3")
    return int(match[1]), int(match[2])


def as_patterns(value: object) -> tuple[re.Pattern[str], ...]:
    try:
        return tuple(re.compile(as_text(item)) for item in (value if isinstance(value, list) else [value]))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is not a regular expression: {error}. Write each in 'single quotes'") from error


def as_server(value: object) -> str:
    if "@" in (address := as_web_address(value)):
        raise ValueError("it cannot hold a user or a password. Set them under [yarn] instead")
    return address


def as_tables(value: object, kind: type[Table], name: str) -> tuple[Table, ...]:
    """An array of tables. A field that is a pattern is read as a regular expression."""
    if not isinstance(value, list):
        raise ValueError(f"write each as [[{name}]], with two brackets")
    return msgspec.convert(value, tuple[kind, ...], dec_hook=_as_field)  # type: ignore[valid-type]


def _as_field(kind: type, value: object) -> object:
    return as_patterns(as_text(value))[0] if kind is re.Pattern else value


def as_causes(value: object) -> tuple[SiteCause, ...]:
    for cause in (causes := as_tables(value, SiteCause, "causes")):
        if cause.pattern.search(""):
            raise ValueError(f"the pattern of {cause.name} matches every line. Narrow it")
    return causes


def as_jobs(value: object) -> tuple[SiteJob, ...]:
    for number, rule in enumerate(rules := as_tables(value, SiteJob, "jobs"), 1):
        if bool(rule.tag) == bool(rule.pattern):
            raise ValueError(f"number {number} needs exactly one of tag and pattern")
    return rules


def as_teams(value: object) -> tuple[Team, ...]:
    for team in (teams := as_tables(value, Team, "teams")):
        if not (team.queues or team.users or team.tags):
            raise ValueError(f"the team {team.name!r} has nothing. Give it queues, users or tags")
    return teams


def as_prices(value: object) -> tuple[Price, ...]:
    prices = as_tables(value, Price, "prices")
    if len({(price.queue, price.label, price.since_ms) for price in prices}) < len(prices):
        raise ValueError("two have the same queue, label and date. Make them one, or give the later its from")
    return prices


def as_archive(value: object) -> str:
    url = urlsplit(text := as_text(value).strip())
    if "://" in text and (url.scheme not in ("s3", "hdfs") or not (url.netloc or url.path.strip("/"))):
        raise ValueError("it must be a folder, or an address like s3://bucket/yarnline or hdfs://nameservice/yarnline")
    if "://" in text and "@" in url.netloc:
        raise ValueError(
            "the store would keep the credentials in it. Give them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    if not text:
        raise ValueError("it is empty. Name a folder, or leave it out")
    return text.rstrip("/") if "://" in text else text
