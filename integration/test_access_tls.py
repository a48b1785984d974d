"""TLS on both ports."""

import ssl
import urllib.request

import pytest
from pyarrow import flight

from harness import Client, blob_table
from harness.access import self_signed
from harness.vitals import eventually


def connect(server, authority, identity=None):
    options = {"cert_chain": identity[0].read_bytes(), "private_key": identity[1].read_bytes()} if identity else {}
    return Client(f"grpc+tls://{server.flight_address}", tls_root_certs=authority.read_bytes(), **options)


def fetch(url, authority, identity=None):
    context = ssl.create_default_context(cafile=authority)
    if identity:
        context.load_cert_chain(*identity)
    with urllib.request.urlopen(url, context=context) as response:
        return response.read()


def ports_that_answer(server, authority, identity=None):
    answering = set()
    for port, probe in {
        "flight": lambda: connect(server, authority, identity).action("server_info"),
        "http": lambda: fetch(f"https://{server.http_address}/healthz", authority, identity),
    }.items():
        try:
            probe()
        except (flight.FlightError, OSError):
            continue
        answering.add(port)
    return answering


def test_both_ports_use_the_certificate_and_follow_its_renewal(serve, tmp_path):
    certificate, key = self_signed(tmp_path, "first")
    first = tmp_path / "first-authority.crt"
    first.write_bytes(certificate.read_bytes())
    server = serve("--tls-cert", certificate, "--tls-key", key)

    client = connect(server, first)
    client.put("a", blob_table([b"payload"]))
    (entry,) = client.action("signed_url", "a", column="blob", indices=[0], exact=True)["urls"]
    assert entry["url"].startswith("https://")
    assert fetch(entry["url"], first) == b"payload"
    with pytest.raises(flight.FlightUnavailableError):
        server.client.action("server_info")

    second, second_key = self_signed(tmp_path, "second")
    certificate.write_bytes(second.read_bytes())
    eventually(
        lambda: ports_that_answer(server, first) == {"flight", "http"} and "keeping the previous" in server.log()
    )
    second_key.replace(key)
    eventually(lambda: ports_that_answer(server, second) == {"flight", "http"})
    assert ports_that_answer(server, first) == set()
    assert client.payloads("a", "blob") == [b"payload"], "an open connection carries on"


def test_client_certificates_can_be_required(serve, tmp_path):
    (certificate, key), friend, stranger = (self_signed(tmp_path, name) for name in ("server", "friend", "stranger"))
    server = serve("--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", friend[0])
    assert ports_that_answer(server, certificate, friend) == {"flight", "http"}
    assert ports_that_answer(server, certificate, stranger) == set()
    assert ports_that_answer(server, certificate) == set()
