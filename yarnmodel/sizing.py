"""How much memory a job's containers should ask for, and how each framework is told."""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import Final, NamedTuple

RUNS: Final = 20
FEWEST_RUNS: Final = 5
_LEAST_MARGIN: Final = 0.055
_WORTH_CHANGING: Final = 0.9
_AFTER_A_KILL: Final = 1.5
_SPARK_OVERHEAD_MB: Final = 384
# Below these a framework's process does not start, however little it goes on to use.
_SMALLEST_MB: Final = {"SPARK": 512 + _SPARK_OVERHEAD_MB, "APACHE FLINK": 1024, "MAPREDUCE": 512, "TEZ": 512}
_SETTINGS: Final = {
    "SPARK": ("spark.driver.memory", "spark.executor.memory"),
    "MAPREDUCE": ("yarn.app.mapreduce.am.resource.mb", "mapreduce.map.memory.mb", "mapreduce.reduce.memory.mb"),
    "TEZ": ("tez.am.resource.memory.mb", "tez.task.resource.memory.mb"),
    "APACHE FLINK": ("jobmanager.memory.process.size", "taskmanager.memory.process.size"),
}


class Scheduler(NamedTuple):
    least_mb: int
    step_mb: int
    most_mb: int | None = None

    def granting(self, mb: float) -> int:
        rounded = math.ceil(max(mb, self.least_mb) / self.step_mb) * self.step_mb
        return min(rounded, self.most_mb or rounded)


def enough_for(peaks: Sequence[int]) -> float:
    """The highest peak, and a margin that follows the spread of the peaks. It is wider for few runs.

    Only peaks above the median count in the spread: a low one is a short run, or one whose peak was missed.
    """
    middle = median(peaks)
    spread = math.sqrt(2 * fmean(max(peak - middle, 0) ** 2 for peak in peaks))
    return max(peaks) + max(spread, _LEAST_MARGIN * max(peaks)) * math.sqrt(RUNS / len(peaks))


def suggest(
    requested: int, peaks: Sequence[int], highest: int, short_at: int, app_type: str, scheduler: Scheduler
) -> tuple[int, str] | None:
    """The size and the reason.

    `peaks` are those of the runs that succeeded, and `highest` is that of any run. `short_at` is the largest size at
    which a run lacked memory, or 0.
    """
    if short_at >= requested:
        return max(
            scheduler.granting(max(_AFTER_A_KILL * short_at, highest * (1 + _LEAST_MARGIN))), requested
        ), "out_of_memory"
    if len(peaks) < FEWEST_RUNS:
        return None
    enough = max(enough_for(peaks), highest * (1 + _LEAST_MARGIN))
    wanted = scheduler.granting(max(enough, short_at + 1, min(_SMALLEST_MB.get(app_type, 0), requested)))
    if wanted > requested and highest > _WORTH_CHANGING * requested:
        return wanted, "near_limit"
    return (wanted, "oversized") if wanted <= _WORTH_CHANGING * requested else (requested, "fits")


def setting_for(app_type: str, place: int, workers: int, mb: int, more_mb: int) -> str | None:
    """`place` is 0 for the master, and counts the app's sizes of `workers` from 1. `more_mb` is the increase."""
    if (names := _SETTINGS.get(app_type)) is None:
        return None
    name = names[min(place, len(names) - 1)]
    if app_type == "SPARK":
        heap = min(mb - _SPARK_OVERHEAD_MB, int(mb / 1.1))
        if more_mb > 0:
            return f"{name}Overhead +{more_mb}m or, after an OutOfMemoryError, {name}={heap}m"
        return f"{name}={heap}m" + ("" if place else " (in client mode, spark.yarn.am.memory)")
    if app_type == "MAPREDUCE" and place and workers == 1:
        return f"{name}={mb} and, if it has reduces, {names[2]}={mb}"
    for_hive = " (in Hive, hive.tez.container.size)" if app_type == "TEZ" and place else ""
    return f"{name}={mb}{'m' * (app_type == 'APACHE FLINK')}{for_hive}"
