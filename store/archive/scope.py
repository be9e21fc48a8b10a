"""What a statement can need of the archive."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Table


class Scope(NamedTuple):
    """It only spares the reading of files. The statement must have these conditions too."""

    table: Table
    """The one table that the statement reads: `containers`, `events` or `gauge_samples`."""
    since: int | None = None
    until: int | None = None
    aggregates: Sequence[int] | None = None
    """The apps or the nodes, in order."""
    instants: Sequence[int] | None = None
    """The only times of the window that matter, in order."""
    paged: bool = False
    """Whether the reader may stop after the first rows."""

    def overlaps(self, since: int, until: int) -> bool:
        if (self.since is not None and until < self.since) or (self.until is not None and since > self.until):
            return False
        return _any_between(self.instants, since, until)

    def has_aggregate_between(self, first: int, last: int) -> bool:
        return _any_between(self.aggregates, first, last)


def _any_between(wanted: Sequence[int] | None, low: int, high: int) -> bool:
    return wanted is None or bisect_left(wanted, low) < bisect_right(wanted, high)
