"""Send an answer of any length while it is being made."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Final, TextIO, cast

_CHUNK: Final = 2**20
_LOOK_S: Final = 0.02
_MOST_WAITING: Final = 2**30


class _Spool:
    """What the client has not taken yet waits in a file, so that a slow one holds neither memory nor a snapshot."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=_CHUNK // 16)  # noqa: SIM115
        self.written = self.sent = 0
        self.abandoned = False

    def write(self, text: str) -> None:
        if self.abandoned or self.written - self.sent > _MOST_WAITING:
            raise BrokenPipeError
        self.written += self.file.write(text.encode())

    def take(self) -> bytes:
        self.file.flush()
        self.sent += len(chunk := os.pread(self.file.fileno(), _CHUNK, self.sent))
        return chunk


async def streamed(make: Callable[[TextIO], Awaitable[None]]) -> AsyncIterator[bytes]:
    """An error at the start is raised here. A later one breaks the reply off, so that it cannot pass for whole."""
    spool = _Spool()
    making = asyncio.ensure_future(make(cast(TextIO, spool)))

    def tidy(_: object) -> None:
        with suppress(asyncio.CancelledError):
            making.exception()  # Otherwise asyncio would log that of an abandoned export.
        spool.file.close()

    async def chunks() -> AsyncIterator[bytes]:
        try:
            while True:
                done = making.done()
                if chunk := spool.take():
                    yield chunk
                elif done:
                    making.result()
                    return
                else:
                    await asyncio.wait([making], timeout=_LOOK_S)
        finally:
            spool.abandoned = True
            making.add_done_callback(tidy)

    while not (making.done() or spool.written >= _CHUNK):
        await asyncio.wait([making], timeout=_LOOK_S)
    if making.done() and making.exception():
        spool.file.close()
        making.result()
    return chunks()
