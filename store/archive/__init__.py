"""Ended containers and old node samples, in Parquet files that the store lists.

pyarrow and DuckDB are slow to import and optional, so `catalog`, `scope`, `reading` and `thawing` do without them.
The other modules are imported only when there is a file to read or write.
"""

from importlib.util import find_spec

from yarnmodel.errors import Problem


class ArchiveError(Problem):
    """The archive cannot be read or written."""


class Overtaken(ArchiveError):
    def __init__(self) -> None:
        super().__init__("Another archiver has taken over, and will finish the work. Nothing is lost.")


def need_libraries() -> None:
    if not (find_spec("pyarrow") and find_spec("duckdb")):
        raise ArchiveError("The archive needs pyarrow and DuckDB. Install yarnline with the extra [parquet].")
