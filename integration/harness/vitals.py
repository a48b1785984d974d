"""What an operator can see of a running server: its metrics and its memory."""

import re
import time
import urllib.request
from pathlib import Path


def eventually(condition, seconds=60):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.02)
    return result


def exposition(base_url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with urllib.request.urlopen(urllib.request.Request(f"{base_url}/metrics", headers=headers)) as response:
        return response.read().decode()


def metric(server, name, **labels):
    """The sum of a metric's series that have these labels."""
    series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", exposition(server.http), re.MULTILINE)
    return sum(float(value) for given, value in series if all(f'{k}="{v}"' in given for k, v in labels.items()))


def is_idle(server):
    held = ("calls_running", "budget_used_bytes", "request_bytes")
    return not any(metric(server, f"lance_flight_{name}") for name in held)


def peak_resident_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024
