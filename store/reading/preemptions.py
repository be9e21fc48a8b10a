"""When an app lost containers to preemption, and which queues seem to have got them."""

from itertools import groupby
from typing import Final

from sqlalchemy import select

from store.archive.scope import Scope
from store.reading import stretches
from store.reading.columns import INTEGER, TEXTS, TIME, Record
from store.reading.reader import Reader
from store.schema import containers
from yarnmodel.events import History

COLUMNS: Final = (
    TIME("at", "When the first of them was seen"),
    INTEGER("containers"),
    TEXTS(
        "inferred_queues", "Those that asked for more, were under their guarantee and gained then. YARN does not say"
    ),
)
_TOGETHER_MS: Final = 60_000
_STEP_MS: Final = 5_000
_MOST_INFERRED: Final = 10


def preemptions(reader: Reader, aggregate: int, app: History) -> list[Record]:
    """Those of one minute come together. The queues are inferred for the first ten such rows.

    Polls show them by the RM's count. Without those, the containers that were reported as preempted do.
    """
    lost = [(event.at, event.fields["newly_preempted"]) for event in app.events if "newly_preempted" in event.fields]
    if not lost:
        ends = select(containers.c.live_until).filter_by(aggregate=aggregate)
        ends = ends.where(reader.one_of(containers.c.ending + 0, ["preempted"]))
        lost = [
            (at, 1) for (at,) in sorted(map(tuple, reader.containers(ends, Scope(containers, aggregates=[aggregate]))))
        ]
    found: list[Record] = []
    for _, group in groupby(lost, lambda each: (each[0] - lost[0][0]) // _TOGETHER_MS):
        times, counts = zip(*group, strict=True)
        # A queue can give back at once what it gained, so its samples are compared step by step.
        instants = sorted({at + step * _STEP_MS for at in (times[0], times[-1]) for step in range(-2, 3)})
        gainers = (
            stretches.gainers(reader, app.fields.get("label", ""), instants) if len(found) < _MOST_INFERRED else []
        )
        found.append({"at": times[0], "containers": sum(counts), "inferred_queues": gainers})
    return found
