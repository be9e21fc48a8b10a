"""Ask the store on behalf of a request, without holding up the recording."""

import asyncio
from collections.abc import Callable
from typing import Final, TypeVar

from store.database import Database, TooSlow
from store.reading.reader import Reader
from yarnline.config.settings import Settings

Result = TypeVar("Result")

_AT_ONCE: Final = 2  # Queries share the interpreter with the recorder.


class QueryRunner:
    """Queries have connections of their own, so the recorder never waits for one."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self.database = database.twin()
        self._limit_s, self._billing = settings.query_limit / 1000, settings.billing
        self._turns, self._long_turns = asyncio.Semaphore(_AT_ONCE), asyncio.Semaphore(_AT_ONCE)

    async def __call__(self, cluster: str | None, question: Callable[[Reader], Result], long: bool = False) -> Result:
        """A `long` one, such as a whole export, has no time limit, and does not take the turn of a page."""

        def ask() -> Result:
            with self.database.reading(None if long else self._limit_s) as connection:
                return question(Reader(connection, cluster, self._billing))

        turns = self._long_turns if long else self._turns
        try:
            await asyncio.wait_for(turns.acquire(), self._limit_s)
        except TimeoutError:
            raise TooSlow("Too many queries are waiting. Try again shortly.") from None
        try:
            return await asyncio.to_thread(ask)
        finally:
            turns.release()
