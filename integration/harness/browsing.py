"""Steps that the tests of the dataset browser share."""

import io
from urllib.parse import parse_qsl, urlencode, urlsplit

from PIL import Image
from playwright.sync_api import expect

from .tables import noise

HOSTILE = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"


def png(width):
    out = io.BytesIO()
    Image.frombytes("L", (width, 10), noise(width * 10)).save(out, "PNG")
    return out.getvalue()


def visit(page, server, dataset, **place):
    page.goto(f"{server.http}/#{urlencode({'dataset': dataset, **place})}")


def place_of(page):
    return dict(parse_qsl(urlsplit(page.url).fragment))


def give_token(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def return_to(page):
    """A headless tab is never hidden, so this sends the event that coming back to one does."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def facet(page, column):
    """A column's part of the counts, brought into sight and counted."""
    found = page.locator(".facet").filter(has=page.locator(":scope > summary").get_by_text(column, exact=True))
    found.scroll_into_view_if_needed()
    expect(found.locator(":scope > div")).to_have_attribute("aria-busy", "false")
    return found
