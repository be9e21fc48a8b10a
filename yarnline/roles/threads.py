"""Background work, each piece on a thread of its own, so that no hang or fault in one can reach another."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Final

from store.archive import ArchiveError
from store.database import StoreError
from yarnmodel.errors import Problem

log = logging.getLogger(__name__)

_AFTER_FAULT_S: Final = 1.0
_AFTER_ARCHIVE_FAULT_S: Final = 60.0
_LAST_STEP_S: Final = 3.0


class Threads:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def repeat(self, name: str, step: Callable[[], float], quiet_about_store: bool = True) -> None:
        """`step` returns the seconds until it is due again. Trouble is reported once, and again when it is over."""

        def loop() -> None:
            pause_s, trouble = 0.0, None
            while not self.stopping.wait(pause_s):
                try:
                    pause_s = step()
                except Exception as error:
                    away, explained = isinstance(error, StoreError), isinstance(error, Problem)
                    if type(error) is not trouble and not (away and quiet_about_store):
                        said = error if explained else f"{error!r}."
                        log.error("%s failed: %s Trying again.", name, said, exc_info=not explained)
                        trouble = type(error)
                    pause_s = _AFTER_ARCHIVE_FAULT_S if isinstance(error, ArchiveError) else _AFTER_FAULT_S
                else:
                    if trouble:
                        log.info("%s works again.", name)
                    trouble = None

        self._threads.append(thread := threading.Thread(target=loop, name=name, daemon=True))
        thread.start()

    def stop(self) -> None:
        """A step that hangs is left behind."""
        self.stopping.set()
        deadline = time.monotonic() + _LAST_STEP_S
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
