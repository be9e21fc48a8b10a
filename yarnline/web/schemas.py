"""The API's parameters and rows as pydantic models, from which FastAPI validates requests and writes OpenAPI."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from store.reading.columns import Column
from store.reading.filters import Filter
from yarnmodel.errors import UsageError

LARGEST_PAGE: Final = 10_000
_TYPES: Final[dict[str, Any]] = {
    "text": str,
    "texts": list[str],
    "time": datetime,
    "integer": int,
    "number": float,
    "boolean": bool,
    "fields": dict[str, Any],
    "object": dict[str, Any],
}


class Error(BaseModel):
    error: str


class Parameters(BaseModel):
    cluster: str | None = Field(None, min_length=1, description="only this cluster")

    @model_validator(mode="before")
    @classmethod
    def _known(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A mistyped filter must not pass for no filter. A switch with no value is on, as on the command line."""
        found = {}
        for key, value in given.items():
            if (field := cls.model_fields.get(name := key.replace("-", "_"))) is None:
                raise UsageError(f"{key!r} is unknown. This takes: {', '.join(cls.model_fields)}.")
            found[name] = value == "" or value if field.annotation == bool | None else value
        return found

    def as_text(self) -> dict[str, str]:
        return {name: str(value) for name, value in self if value is not None}


class Paging(Parameters):
    limit: Annotated[int, Field(ge=1, le=LARGEST_PAGE)] | Literal["all"] = Field(
        1_000, description="rows in a page, after which the Link header leads to the next; or all, as one stream"
    )
    cursor: str | None = Field(None, min_length=1, description="from the Link header of the page before")
    format: Literal["json", "csv"] = "json"


class Bundling(Parameters):
    anonymise: bool | None = Field(None, description="replace users, hosts, queues, names and tags")


def parameters(name: str, filters: Sequence[Filter], base: type[Parameters] = Parameters) -> Any:
    fields: dict[str, Any] = {
        each.name: (str | None, Field(None, min_length=1, description=each.help))
        if each.metavar
        else (bool | None, Field(None, description=each.help))
        for each in filters
    }
    return create_model(f"{name}_parameters", __base__=base, **fields)


def row(name: str, columns: Sequence[Column]) -> Any:
    """No column is required, since a query that groups gives only some."""

    def type_of(column: Column) -> Any:
        if not column.rows:
            return _TYPES[column.type.form]
        inner = row(f"{name}_{column.name}", column.rows)
        return inner if column.type.form == "row" else list[inner]  # type: ignore[valid-type]

    fields: dict[str, Any] = {
        each.name: (type_of(each) | None, Field(None, description=each.help or None)) for each in columns
    }
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
