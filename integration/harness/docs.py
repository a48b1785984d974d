"""The examples in the docs, for running them as they are printed."""

import re

from .server import REPO

DEFAULT_ADDRESS = "127.0.0.1:8815"


def examples(page, language, server=None):
    """Returns a page's code blocks of one language, aimed at the given server instead of the default one."""
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (REPO / page).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks, f"{page} has no {language} example"
    return [block.replace(DEFAULT_ADDRESS, server.flight_address) if server else block for block in blocks]
