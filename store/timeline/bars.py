"""An entity's lifetime as bars."""

from collections.abc import Iterator

from store.reading.columns import Record
from yarnmodel.events import History
from yarnmodel.states import END_STATES


def bars(history: History) -> Iterator[Record]:
    """A bar for each state. Until the first poll, the state is not known. The last bar carries the ending."""
    steps: list[tuple[int, str | None, bool]] = [
        (each.at, each.state, each.reported) for each in history.events if each.state
    ]
    started_at, fields = history.fields.get("started_at"), history.fields
    if started_at and (not steps or started_at < steps[0][0]):
        steps.insert(0, (started_at, None, True))
    ends = END_STATES[history.entity.kind]
    for (since, state, exact), following in zip(steps, [*steps[1:], None], strict=False):
        if state in ends and len(steps) > 1:
            continue
        until, next_state, exact_until = following or ((since, state, exact) if state in ends else (None, None, False))
        ending = (fields.get("outcome") or fields.get("ending") or next_state) if next_state in ends else None
        yield {
            "since": since,
            "until": until,
            "state": None if state in ends else state,
            "exact": [exact, exact_until],
            "ending": ending,
        }
