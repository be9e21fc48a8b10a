"""The timeline of a day of the workload, in Chromium: `python -m benchmarks.pages [STORE]`."""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.answers import END
from benchmarks.history import fill
from benchmarks.workload import QUEUES
from tests.real.browser import chromium, site

DAY_MS = 86_400_000


def measure(page, url):
    """Six queues are open, which is 240 apps on the screen."""
    paints, zooms = [], []
    for _ in range(7):
        began = time.perf_counter()
        page.goto(
            f"{url}/timeline?paused=1&since={END - DAY_MS}&until={END}&folds={json.dumps(dict.fromkeys(QUEUES[:6], 1))}"
        )
        page.wait_for_function("document.querySelector('[data-busy]').hidden")
        paints.append(time.perf_counter() - began)
        began = time.perf_counter()
        page.evaluate("document.querySelector('[data-zoom]').click()")
        page.wait_for_function("document.querySelector('[data-busy]').hidden")
        zooms.append(time.perf_counter() - began)
    return statistics.median(paints) * 1000, statistics.median(zooms) * 1000


def main():
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        fill(db := sys.argv[1] if sys.argv[1:] else f"{folder}/store.db", END, 24)
        with site("serve", "--db", db, log=Path(folder, "log")) as url:
            paint, zoom = measure(browser.new_page(bypass_csp=True), url)
        print(f"First paint {paint:.0f} ms, a zoom step {zoom:.0f} ms")


if __name__ == "__main__":
    main()
