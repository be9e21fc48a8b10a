"""YARN's identifiers, and the key under which each entity's events are numbered."""

import re
import zlib
from enum import StrEnum
from functools import lru_cache
from typing import Final, NamedTuple


class Kind(StrEnum):
    APP = "app"
    ATTEMPT = "attempt"
    CONTAINER = "container"
    QUEUE = "queue"
    NODE = "node"
    CLUSTER = "cluster"
    SERVICE = "service"
    """One run of a YARN service. Its id is that of its app."""
    LEAK = "leak"
    """Its id is that of the app, container or queue that leaks."""


class Entity(NamedTuple):
    kind: Kind
    id: str


class Place(NamedTuple):
    """Where an entity is filed: attempts, containers and services under their app, anything else under itself."""

    aggregate: Entity
    kind: Kind
    attempt: int = 0
    number: int = 0


CLUSTER: Final = Entity(Kind.CLUSTER, "cluster")

# Keys hash to a fixed number of slots, and a partition is a set of slots. Writers lock slots, so two
# deployments that disagree on the number of partitions still exclude each other.
SLOTS: Final = 64

_APP: Final = r"(?P<stamp>[0-9]{1,19})_(?P<app>[0-9]{1,10})"
_PATTERNS: Final = {
    Kind.APP: re.compile(rf"application_{_APP}"),
    Kind.ATTEMPT: re.compile(rf"appattempt_{_APP}_(?P<attempt>[0-9]{{1,9}})"),
    Kind.CONTAINER: re.compile(
        rf"container_(?:e(?P<epoch>[0-9]{{1,6}})_)?{_APP}_(?P<attempt>[0-9]{{1,9}})_(?P<serial>[0-9]{{1,12}})"
    ),
}
_AS_YARN_SPELLS: Final = re.compile(
    r"container_(?:e(?!00)\d\d_)?[1-9]\d{12}_(?:\d{4}|[1-9]\d{4,9})_\d\d_\d{6}", re.ASCII
)
SERIAL_BITS: Final = 40  # As in Hadoop's ContainerId, the RM's epoch is held above these.


@lru_cache(maxsize=2**15)  # A batch asks several times about each entity.
def place_of(entity: Entity) -> Place:
    """Raises ValueError if the id does not have its kind's form."""
    if entity.kind is Kind.LEAK:
        kind = next((kind for kind, pattern in _PATTERNS.items() if pattern.fullmatch(entity.id)), Kind.QUEUE)
        return place_of(Entity(kind, entity.id))._replace(kind=Kind.LEAK)
    pattern = _PATTERNS.get(Kind.APP if entity.kind is Kind.SERVICE else entity.kind)
    if pattern is None:
        return Place(entity, entity.kind)
    match = pattern.fullmatch(entity.id)
    if match is None:
        raise ValueError(f"not a YARN {entity.kind} id")
    if entity.kind is Kind.CONTAINER:
        epoch, stamp, app, attempt, serial = match.groups("0")
        return Place(_app(stamp, app), entity.kind, int(attempt), int(epoch) << SERIAL_BITS | int(serial))
    return Place(_app(match[1], match[2]), entity.kind, int(match[3]) if entity.kind is Kind.ATTEMPT else 0)


@lru_cache(maxsize=2**15)
def _app(stamp: str, number: str) -> Entity:
    return Entity(Kind.APP, f"application_{int(stamp)}_{int(number):04d}")


def entity_at(place: Place) -> Entity:
    if place.kind is Kind.LEAK:
        return Entity(
            Kind.LEAK, entity_at(place._replace(kind=Kind.CONTAINER)).id if place.number else place.aggregate.id
        )
    app = place.aggregate.id.removeprefix("application_")
    if place.kind is Kind.ATTEMPT:
        return Entity(place.kind, f"appattempt_{app}_{place.attempt:06d}")
    if place.kind is Kind.CONTAINER:
        epoch, serial = divmod(place.number, 1 << SERIAL_BITS)
        prefix = f"container_e{epoch:02d}" if epoch else "container"
        return Entity(place.kind, f"{prefix}_{app}_{place.attempt:02d}_{serial:06d}")
    return Entity(place.kind, place.aggregate.id)


def serial_of(number: int) -> int:
    """A container's number without the RM's epoch. An attempt's master usually has 1."""
    return number % (1 << SERIAL_BITS)


def canonical(kind: Kind, text: str) -> str:
    """Spell an id as YARN does. Raises ValueError if it is not one."""
    if kind is Kind.CONTAINER and _AS_YARN_SPELLS.fullmatch(text):
        return text
    return entity_at(place_of(Entity(kind, text))).id


def app_of(kind: Kind, text: str) -> str:
    return place_of(Entity(kind, text)).aggregate.id


def app_of_container(container_id: str) -> Entity:
    """A quick `app_of` for an id that is known to be sound. Every poll asks it of every container."""
    _, stamp, number, _, _ = container_id.rsplit("_", 4)
    return _app(stamp, number)


def find_id(text: str) -> Entity | None:
    """Find the most specific app, attempt or container id in pasted text, such as a URL."""
    text = re.sub(r"\bjob_(?=[0-9])", "application_", text)  # A MapReduce job shares its app's numbers.
    for kind, pattern in reversed(_PATTERNS.items()):
        if match := pattern.search(text):
            return Entity(kind, canonical(kind, match[0]))
    return None


def app_id_in(text: str) -> str:
    """The app that pasted text refers to. Raises ValueError if it names none."""
    if entity := find_id(text):
        return place_of(entity).aggregate.id
    raise ValueError(f"{text!r} holds no app, attempt or container id")


def host_of(node_id: str) -> str:
    host, colon, port = node_id.rpartition(":")
    return host if colon and port.lstrip("-").isdigit() else node_id


def slot_of(cluster: str, aggregate: Entity) -> int:
    """Apps are spread out. Queues, nodes and the cluster share slot 0, and so partition 0."""
    return zlib.crc32(f"{cluster}/{aggregate.id}".encode()) % SLOTS if aggregate.kind is Kind.APP else 0


def is_on(node_id: str, host: str) -> bool:
    """A host can be given with or without its domain, or as one node's id."""
    own = host_of(node_id).lower()
    return host.lower() in (own, node_id.lower()) or (own.partition(".")[0] == host.lower() and not host.isdigit())
