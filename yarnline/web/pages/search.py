"""The search box, which looks in every cluster."""

from collections.abc import Callable
from typing import NamedTuple

from store.reading.columns import Record
from store.reading.filters import Filters
from store.reading.query import queries
from store.reading.reader import Reader
from yarnline.web.pages.request import PageRequest
from yarnmodel.ids import app_id_in, find_id


class Redirect(NamedTuple):
    path: str
    given: Record


def cluster_with(request: PageRequest, has: Callable[[Reader], object]) -> str | None:
    """The page's own cluster, unless only another has it."""
    names = sorted(request.every.names, key=lambda name: name != request.cluster)
    return next((name for name in names if has(request.every.of(name))), request.cluster)


def search(request: PageRequest) -> Redirect:
    if not (text := request.given.get("q", "")):
        return Redirect("apps", {})
    if find_id(text):
        return Redirect(f"apps/{app_id_in(text)}", {})
    host = text.partition("://")[2].partition("/")[0].partition(":")[0] or text

    def first(reader: Reader, query: str, **values: str) -> Record | None:
        return next(queries()[query].answer(reader, Filters(now=request.now).set(**values)).rows(1), None)

    def exact(reader: Reader) -> Redirect | None:
        if first(reader, "apps", user=text):
            return Redirect("apps", {"user": text})
        if paths := sorted(path for path in reader.queues if f".{path}".endswith(f".{reader.full_queue(text)}")):
            return Redirect("apps", {"queue": text}) if paths[1:] else Redirect(f"queues/{paths[0]}", {})
        return Redirect(f"nodes/{node['host']}", {}) if (node := first(reader, "nodes", node=host)) else None

    cluster = cluster_with(request, exact)
    if cluster and (found := exact(request.every.of(cluster))):
        return Redirect(found.path, found.given | {"cluster": cluster})
    if request.every.names[1:]:
        cluster = cluster_with(request, lambda reader: first(reader, "apps", search=text))
    return Redirect("apps", {"search": text, "cluster": cluster})
