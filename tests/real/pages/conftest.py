from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.real.browser import chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """No test may cause an error in a script, or a request to anywhere else."""
    with closing(browser.new_context(viewport={"width": 1400, "height": 900}, timezone_id="UTC")) as context:
        opened, errors, hosts = context.new_page(), [], set()
        opened.on(
            "console",
            lambda said: said.type == "error" and "Failed to load" not in said.text and errors.append(said.text),
        )
        opened.on("pageerror", errors.append)
        opened.on("response", lambda reply: reply.status == 500 and errors.append(reply.url))
        opened.on("request", lambda request: hosts.add(request.url.split("/")[2].partition(":")[0]))
        yield opened
    assert (errors, hosts) == ([], {"127.0.0.1"})
