"""Lengths of time in milliseconds, which is how YARN gives every time."""

from typing import Final

HOUR_MS: Final = 3_600_000
DAY_MS: Final = 24 * HOUR_MS
