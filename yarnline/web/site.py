"""All that is served about a store."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter

from store.database import Database
from yarnline.config.settings import Settings
from yarnline.web.api import api
from yarnline.web.metrics import cluster_metrics, delivery_metrics, store_metrics, store_trouble
from yarnline.web.pages.routes import pages
from yarnline.web.probes import Metrics, probes
from yarnline.web.query_runner import QueryRunner


def site(
    database: Database,
    settings: Settings,
    trouble: Callable[[], str | None] | None = None,
    *metrics: Metrics,
    is_demo: bool = False,
) -> list[APIRouter]:
    ask = QueryRunner(database, settings)
    metrics = (*metrics, *(partial(each, ask.database) for each in (store_metrics, delivery_metrics, cluster_metrics)))
    return [
        probes(trouble or partial(store_trouble, ask.database), *metrics),
        api(ask, settings),
        pages(ask, settings, is_demo),
    ]
