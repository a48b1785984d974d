"""Fixtures for a real, headless Chromium that can reach nothing but loopback."""

import os
import shutil

import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    path = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert path, "chromium is not on PATH; `make tools` installs it"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A tab of its own. The test fails if a script throws or the page breaks its content security policy."""
    context = chromium.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(PATIENCE_MS)
    tab, faults = context.new_page(), []
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield tab
    context.close()
    assert faults == []


def decoded_width(image):
    """Waits for an image to decode."""
    return image.evaluate("image => image.decode().then(() => image.naturalWidth)")


def seek(player, seconds):
    """Moves an audio or video element, and returns where it got to and how long it is."""
    return player.evaluate(
        """async (player, seconds) => {
            const next = (event) => new Promise((resolve, reject) => {
                player.addEventListener(event, resolve);
                player.addEventListener("error", () => reject(new Error(player.error.message)));
            });
            player.preload = "metadata";
            if (player.readyState === 0) await next("loadedmetadata");
            player.currentTime = seconds;
            await next("seeked");
            return [player.currentTime, player.duration];
        }""",
        seconds,
    )
