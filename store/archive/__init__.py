"""Ended containers and old node samples, in Parquet files that the store lists.

pyarrow and DuckDB are slow to import and optional, so only `layout`, `place`, `scan` and `duck` import them. The
modules that every query needs import those only when there is a file to read.
"""

from importlib.util import find_spec

from yarnmodel.errors import Problem


class ArchiveError(Problem):
    """The archive cannot be read or written."""


def need_libraries() -> None:
    if not (find_spec("pyarrow") and find_spec("duckdb")):
        raise ArchiveError("The archive needs pyarrow and DuckDB. Install yarnline with the extra [parquet].")
