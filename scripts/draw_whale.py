"""Runs the whale example, and saves its page of the web UI as `docs/whale.png`. Needs `chromium`.

keyfold run --memory-limit 512MiB scripts/draw_whale.py
"""

import runpy
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright
from pyspark.sql import SparkSession

ROOT = Path(__file__).parent.parent


def main() -> None:
    runpy.run_path(str(ROOT / "examples/whale.py"), run_name="__main__")
    link = SparkSession.builder.getOrCreate().sparkContext.uiWebUrl
    assert link, "The web UI is off."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800}, device_scale_factor=1.5)
        page.goto(link.replace("/?", "/queries/1?"))
        last = page.locator("details[open] .bars").last
        bottom = last.evaluate("bars => bars.getBoundingClientRect().bottom")
        page.set_viewport_size({"width": 1280, "height": int(bottom) + 14})
        page.screenshot(path=ROOT / "docs/whale.png")


if __name__ == "__main__":
    main()
