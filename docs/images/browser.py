"""Takes browser.png, a picture of the demo's dataset. The argument is the built command."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

ON_FREE_PORTS = ["--root", "mem://", "--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"]


def photograph(address: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which(os.environ.get("CHROMIUM", "chromium")))
        page = browser.new_page(viewport={"width": 1400, "height": 790})
        page.goto(address)
        expect(page.locator(".card").first).to_be_visible(timeout=60_000)
        page.wait_for_load_state("networkidle")
        page.screenshot(path=Path(__file__).with_suffix(".png"))


with subprocess.Popen([sys.argv[1], "demo", *ON_FREE_PORTS], stdout=subprocess.PIPE, text=True) as demo:
    try:
        # The demo prints the browser's address once its dataset is written.
        photograph(next(found[0] for line in demo.stdout or [] if (found := re.search(r"http://[\d.:]+", line))))
    finally:
        demo.terminate()
