"""Replay raw replies of a real cluster through the real collectors. `make recording` makes them."""

import lzma
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import AsyncIterator
from importlib.resources import files
from typing import Final

import msgspec

from collectors.clock import Clock
from collectors.http import JSON, Reply, SourceError
from yarnline.config.settings import Settings
from yarnline.sources import Collectors
from yarnmodel.observations import Observation

FILE: Final = "recording.json.xz"


class Recording(msgspec.Struct):
    rm: str
    interval: int
    rounds: list[int]
    """When each round of polls ended."""
    replies: list[tuple[int, str, int, str]]
    """The round, the request's `key`, the status and the body. A reply holds until the next for its key."""
    settings: str = ""
    """The teams, prices and rules of the cluster's site, in TOML."""


def key(url: str) -> str:
    """A request, less those of its parameters' values that are numbers, such as times."""
    return re.sub(r"=-?\d+(?=&|$)", "=", url.partition("://")[2])


class _Player:
    def __init__(self, recording: Recording) -> None:
        self.round = 0
        self._rounds = recording.rounds
        self._replies = defaultdict(list)
        for number, request, status, body in recording.replies:
            self._replies[request].append((number, status, body))

    def clock(self) -> int:
        return self._rounds[self.round]

    async def get(self, url: str, timeout_s: float, accept: str = JSON) -> Reply:
        replies = self._replies[key(url)]
        held = bisect_right(replies, self.round, key=lambda reply: reply[0])
        _, status, body = replies[held - 1] if held else (0, 0, "not in the recording")
        if not status:
            raise SourceError(url, body)
        return Reply(url, status, body.encode())

    async def put(self, url: str, body: object) -> Reply:
        raise SourceError(url, "a recording cannot be changed")


def load() -> Recording:
    return msgspec.json.decode(lzma.decompress(files(__name__).joinpath(FILE).read_bytes()), type=Recording)


async def replay(recording: Recording) -> AsyncIterator[Observation]:
    player = _Player(recording)
    collectors = Collectors(
        Settings(cluster="demo", rm=(recording.rm,), interval=recording.interval),
        player,
        Clock(player.clock, player.clock),
    )
    for player.round in range(len(recording.rounds)):
        yield collectors.observation(await collectors.once())
