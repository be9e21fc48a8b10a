"""`yarnline serve`: the store over HTTP, and alerts."""

import asyncio
import logging

from store.database import Database
from yarnline.config.settings import Settings
from yarnline.roles.background import Background
from yarnline.roles.tasks import stop_signal, until_one_ends
from yarnline.web.server import serving
from yarnline.web.site import site

log = logging.getLogger(__name__)


async def serve(settings: Settings, database: Database, is_demo: bool = False) -> None:
    stop, background = stop_signal(), None if is_demo else Background(database, settings)
    async with serving(settings, *site(database, settings, is_demo=is_demo)) as url:
        log.info("Serving %s at %s. Stop with Ctrl-C.", database.name, url)
        await until_one_ends(stop, *([asyncio.create_task(background.for_ever(url))] if background else []))
