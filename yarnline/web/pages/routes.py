"""Each page's address, and what all pages share: the frame, and what is shown when one fails."""

from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import Final

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from store.reading.columns import Record
from store.reading.reader import Reader
from yarnline.config.settings import Settings
from yarnline.web.pages import alerts, apps, costs, forms, overview, timeline, topology
from yarnline.web.pages.request import PageRequest
from yarnline.web.pages.search import Redirect, search
from yarnline.web.query_runner import QueryRunner
from yarnline.web.rendering import linker, render
from yarnline.web.server import status_of
from yarnmodel.errors import FilterError, NotFound, Problem
from yarnmodel.times import is_zoned

_Page = Callable[..., Record | Redirect | Response]
"""A page mostly gives the context of the template that has its name."""

_PAGES: Final[dict[str, _Page]] = {
    "/": overview.overview,
    "/timeline": timeline.timeline,
    "/lifetimes": timeline.lifetimes,
    "/panel": timeline.panel,
    "/apps": apps.apps,
    "/apps/{name}": apps.app,
    "/containers": apps.containers,
    "/failures": apps.failures,
    "/signature": apps.signature,
    "/queues/{name:path}": topology.queue,
    "/nodes": topology.nodes,
    "/nodes/{name}": topology.node,
    "/services": topology.services,
    "/leaks": topology.leaks,
    "/usage": costs.usage,
    "/charges": costs.charges,
    "/jobs": costs.jobs,
    "/job": costs.job,
    "/alerts": alerts.alerts,
    "/preview": alerts.preview,
    "/rules": alerts.rules,
    "/rules/{name}": alerts.rule,
    "/search": search,
}
_WINDOWED: Final = frozenset({"usage", "charges", "failures", "signature", "rule"})
"""These are about a window, which by default ends at the present."""
_STILL: Final = frozenset({"usage", "charges", "jobs", "rule"})
"""These are too dear to make again every few seconds."""


def pages(ask: QueryRunner, settings: Settings, is_demo: bool) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for path, page in _PAGES.items():
        router.get(path)(_endpoint(ask, settings, page, is_demo))
    files = {file.name: file for file in Path(__file__).parent.with_name("static").iterdir()}

    @router.get("/static/plotly.js")
    def plotly() -> Response:
        return Response(_plotly(), headers={"Cache-Control": "private, max-age=86400"}, media_type="text/javascript")

    @router.get("/static/{name}")
    async def static(name: str) -> Response:
        if name not in files:
            raise NotFound(f"There is no {name!r}.")
        return FileResponse(files[name], headers={"Cache-Control": "private, max-age=60"})

    return router


@cache
def _plotly() -> bytes:
    from plotly.offline import get_plotlyjs  # Plotly is slow to import, and only a page with a chart needs it.

    return str(get_plotlyjs()).encode()


def _endpoint(
    ask: QueryRunner, settings: Settings, page: _Page, is_demo: bool
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        given = {
            name: value.replace("\0", "?").strip() for name, value in request.query_params.items() if value.strip()
        }
        name, names = page.__name__, [value.replace("\0", "?") for value in request.path_params.values()]
        frame: Record = {
            "page": name,
            "given": given,
            "fields": forms.fields_of(name, given),
            "still": name in _STILL,
            "windowed": name in _WINDOWED,
            "zoned": name == "usage" or any(is_zoned(given.get(each, "0")) for each in ("since", "until", "at")),
            "is_demo": is_demo,
            "caller_may_act": request.state.caller.may_act,
            "path_here": request.scope["path"],
            "link": linker(request, given.get("cluster"), given.get("tz")),
            "request": None,
        }

        def answer(every: Reader) -> Response:
            asked = PageRequest(every, given, settings)
            frame.update(
                request=asked, link=linker(request, asked.cluster if every.names[1:] else None, given.get("tz"))
            )
            if every.names and (cluster := given.pop("cluster", asked.cluster)) != asked.cluster:
                raise NotFound(f"The store has no cluster {cluster!r}. It has: {', '.join(every.names)}.")
            found = page(asked, *names)
            if isinstance(found, Redirect):
                return RedirectResponse(frame["link"](found.path, found.given), 303)
            return found if isinstance(found, Response) else render(name, frame | found)

        try:
            return await ask(None, answer)
        except Problem as problem:
            wrong = problem.name if isinstance(problem, FilterError) else None
            said = (
                f"{forms.field(problem.name).label}: {problem.why}."
                if isinstance(problem, FilterError)
                else str(problem)
            )
            return render("problem", frame | {"problem": said, "wrong": wrong, "still": True}, status_of(problem))

    return endpoint
