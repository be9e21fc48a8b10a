"""/api/v1: each query with the filters and rows of the command line."""

import asyncio
import base64
import io
import json
import pathlib
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Final, TextIO
from urllib.parse import urlencode

import fastapi
import msgspec
from fastapi import APIRouter, Body, Depends, Path, Request, Response
from fastapi.responses import StreamingResponse

from collectors.clock import CLOCK
from collectors.scrub import prose
from store.reading.answers import Cursor
from store.reading.columns import Column, Record
from store.reading.filters import SHARED, Filters, read_filters
from store.reading.query import Query, queries
from store.reading.reader import Reader
from yarnline.answers import export, objects
from yarnline.answers.notes import notes
from yarnline.config.settings import Settings
from yarnline.operations import actions, bundling
from yarnline.web import schemas
from yarnline.web.query_runner import QueryRunner
from yarnline.web.streaming import streamed
from yarnmodel.alerts import Match
from yarnmodel.errors import NotFound, UsageError
from yarnmodel.times import parse_duration, parse_zone

_JSON: Final = "application/json"
_ERRORS: Final[dict[int | str, dict[str, Any]]] = {
    "4XX": {"model": schemas.Error, "description": "A wrong request, no right, or no such thing"},
    503: {"model": schemas.Error, "description": "The store is away, or the query ran past its time limit"},
}
_PAGE: Final = {
    "content": {"text/csv": {}},
    "headers": {
        "Link": {"description": "The next page, if there may be one", "schema": {"type": "string"}},
        "Yarnline-Notes": {"description": "A JSON array: where this answer is blind", "schema": {"type": "string"}},
    },
}


def api(ask: QueryRunner, settings: Settings) -> APIRouter:
    router = APIRouter(prefix="/api/v1", responses=_ERRORS, dependencies=[Depends(_each_once)])
    for query in queries().values():
        _add_list(router, query, ask, settings.url)

    @router.get(
        "/apps/{id}",
        summary="one app, with its attempts and containers",
        response_model=schemas.row("app", objects.APP_COLUMNS),
    )
    async def app(id: str, given: Annotated[schemas.Parameters, fastapi.Query()]) -> Response:
        return await _json(
            ask, given.cluster, lambda reader: objects.whole_app(reader, id, CLOCK.now()), objects.APP_COLUMNS
        )

    at_an_instant = schemas.parameters("cluster", [SHARED["at"]])

    @router.get(
        "/cluster",
        summary="the whole cluster at an instant",
        response_model=schemas.row("cluster", objects.CLUSTER_COLUMNS),
    )
    async def cluster(given: Annotated[schemas.Parameters, Depends(_reading(at_an_instant))]) -> Response:
        filters = read_filters(["at"], given.as_text(), CLOCK.now())
        return await _json(
            ask, given.cluster, lambda reader: objects.whole_cluster(reader, filters), objects.CLUSTER_COLUMNS
        )

    @router.get(
        "/apps/{id}/bundle", summary="one app, with what went on around it, as a small store", response_class=Response
    )
    async def bundle(id: str, given: Annotated[schemas.Bundling, fastapi.Query()]) -> Response:
        def answer(reader: Reader) -> Response:
            app_id = objects.app_id_in(id)
            with tempfile.TemporaryDirectory() as folder:
                file = pathlib.Path(folder, "bundle")
                bundling.write(reader, Filters(now=CLOCK.now(), app=app_id), file, bool(given.anonymise))
                return Response(
                    file.read_bytes(), headers=_saved_as(f"{app_id}.db"), media_type="application/vnd.sqlite3"
                )

        return await ask(given.cluster, answer, long=True)

    @router.post("/silences", summary="hold back the notices of some alerts", status_code=201)
    async def silence(
        request: Request,
        match: Annotated[dict[str, str | list[str]], Body(description=f"any of: {', '.join(Match.__struct_fields__)}")],
        lasting: Annotated[str, Body(alias="for", examples=["2h"])] = "2h",
        reason: Annotated[str, Body(max_length=1000)] = "",
        start: Annotated[str, Body(alias="from", description="when it starts (default: now)")] = "",
        tz: Annotated[str, Body(description="the zone of that time")] = "",
    ) -> dict[str, str]:
        try:
            wanted, lasts = (
                msgspec.json.decode(prose(json.dumps(match, ensure_ascii=False)), type=Match),
                parse_duration(lasting),
            )
            settings.check(wanted)
            since = actions.start_of_silence(start, parse_zone(tz) if tz else None)
        except ValueError as error:
            raise UsageError(f"{error}.") from error
        if not wanted.given():
            raise UsageError('Say what to silence, like {"match": {"rule": "node_lost"}}.')
        number = await asyncio.to_thread(
            actions.silence, ask.database, request.state.caller.name, wanted, lasts, prose(reason), since
        )
        return {"id": str(number)}

    @router.delete("/silences/{id}", summary="end a silence", status_code=204)
    async def end_silence(request: Request, id: Annotated[int, Path(ge=1, le=2**31)]) -> None:
        if not await asyncio.to_thread(actions.end_silence, ask.database, request.state.caller.name, id):
            raise NotFound(f"No silence {id} is in force.")

    return router


def _add_list(router: APIRouter, query: Query, ask: QueryRunner, site: str | None) -> None:
    """`site` is our address as callers know it, if that is not the one in their requests."""

    parameters, row = (
        schemas.parameters(query.name, query.filters, schemas.Paging),
        schemas.row(query.name, query.columns),
    )

    @router.get(
        f"/{query.name}",
        name=query.name,
        summary=query.help,
        response_model=list[row],  # type: ignore[valid-type]
        responses={200: _PAGE},
    )
    async def page(request: Request, given: Annotated[schemas.Paging, Depends(_reading(parameters))]) -> Response:
        # A cursor keeps the time of the first page, so that "2h ago" means the same on every page.
        now, after = read_cursor(given.cursor) if given.cursor else (CLOCK.now(), None)
        filters = query.read(given.as_text(), now)

        whole, is_json = given.limit == "all", given.format == "json"
        if whole and after:
            raise UsageError("limit=all gives every row, and so takes no cursor. Leave one of them out.")
        headers = _saved_as(f"{query.name}.{given.format}") if whole or not is_json else {}

        def write(out: TextIO, reader: Reader) -> None:
            answer = query.answer(reader, filters)
            rows, cursor = (answer.rows(None), None) if given.limit == "all" else answer.page(after, given.limit)
            if remarks := list(notes(reader, query, filters)):
                headers["Yarnline-Notes"] = json.dumps(remarks)
            if cursor:
                following = urlencode({**request.query_params, "cursor": write_cursor(now, cursor)})
                root = site or str(request.base_url).rstrip("/")
                headers["Link"] = f'<{root}/api/v1/{query.name}?{following}>; rel="next"'
            (export.write_json if is_json else export.write_csv)(rows, query.columns_for(filters), out)

        media_type = _JSON if is_json else "text/csv"
        if whole:
            chunks = await streamed(lambda out: ask(given.cluster, partial(write, out), long=True))
            return StreamingResponse(chunks, headers=headers, media_type=media_type)
        await ask(given.cluster, partial(write, body := io.StringIO()))
        return Response(body.getvalue(), headers=headers, media_type=media_type)


def _reading(model: Any) -> Any:
    """A dependency that reads the query string into a model that was made at run time."""

    async def read(given: Annotated[model, fastapi.Query()]) -> Any:
        return given

    return read


async def _each_once(request: Request) -> None:
    """FastAPI would quietly take the last of two."""
    for name, times in Counter(key.replace("-", "_") for key, _ in request.query_params.multi_items()).items():
        if times > 1:
            raise UsageError(f"{name!r} is given twice. To ask for several values, separate them with commas.")


def write_cursor(now: int, cursor: Cursor) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode([now, cursor])).decode()


def read_cursor(text: str) -> tuple[int, Cursor]:
    try:
        return msgspec.json.decode(
            base64.urlsafe_b64decode(text), type=tuple[Annotated[int, msgspec.Meta(ge=0, le=2**47)], Cursor]
        )
    except (ValueError, RecursionError):
        raise UsageError("That is no cursor of ours. Follow the Link header.") from None


async def _json(
    ask: QueryRunner, cluster: str | None, find: Callable[[Reader], Record], columns: Sequence[Column]
) -> Response:
    chunks = await streamed(lambda out: ask(cluster, lambda reader: export.write_object(find(reader), columns, out)))
    return StreamingResponse(chunks, media_type=_JSON)


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
