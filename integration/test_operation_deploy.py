"""The Dockerfile, the compose file and the dashboard, as far as they can be checked without a Docker engine.

The compose file's S3 server and replicas run as local processes with the settings read from it.
"""

import contextlib
import json
import re
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from harness import REPO, Root, Server, binary, blob_table
from harness.server import clean_environment
from harness.vitals import eventually, exposition
from harness.web import fetch, payload

TOOLS = REPO / ".tools" / "bin"
REPLICAS = ["replica-a", "replica-b"]
DOCKERFILE = (REPO / "Dockerfile").read_text()
IMAGE_ENVIRONMENT = dict(re.findall(r"^ENV (LANCE_FLIGHT_\w+)=(\S+)$", DOCKERFILE, re.MULTILINE))
(ADMIN_TOKEN,) = re.findall(r'with the token "(.+?)"', (REPO / "docker-compose.yml").read_text())


@pytest.fixture(scope="module")
def services():
    command = [TOOLS / "docker-compose", "--file", REPO / "docker-compose.yml", "config", "--format", "json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["services"]


def port_of(address):
    return int(address.rsplit(":", 1)[1])


def published(service, target):
    (port,) = (port for port in service["ports"] if port["target"] == target)
    return f"{port['host_ip']}:{port['published']}"


def mounted_files(service):
    return [volume for volume in service["volumes"] if volume["type"] == "bind"]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        return f"127.0.0.1:{placeholder.getsockname()[1]}"


def answers(url):
    with contextlib.suppress(OSError):
        return fetch(url).status == 200


@contextlib.contextmanager
def running_s3(service, folder):
    """Yields the address that the server has here, in place of its container's."""
    *arguments, buckets = service["command"]
    (volume,) = service["volumes"]
    (folder / volume["target"].removeprefix(buckets + "/")).mkdir()
    address = arguments[arguments.index("--port") + 1] = free_address()
    environment = clean_environment(service["environment"])
    with subprocess.Popen(
        [TOOLS / "versitygw", *arguments, folder], env=environment, stdout=subprocess.DEVNULL
    ) as process:
        try:
            eventually(lambda: answers(f"http://{address}{arguments[arguments.index('--health') + 1]}"))
            yield address
        finally:
            process.kill()


@pytest.fixture(scope="module")
def replicas(services, tmp_path_factory):
    s3 = services["s3"]
    s3_port = port_of(s3["command"][s3["command"].index("--port") + 1])
    with contextlib.ExitStack() as running:
        s3_address = running.enter_context(running_s3(s3, tmp_path_factory.mktemp("buckets")))
        servers = []
        for name in REPLICAS:
            local = {f"s3:{s3_port}": s3_address, published(s3, s3_port): s3_address}
            local |= {volume["target"]: volume["source"] for volume in mounted_files(services[name])}
            cache = services[name]["environment"]["LANCE_FLIGHT_CACHE_DIR"]
            assert cache in [volume["target"] for volume in services[name]["volumes"]]
            assert re.search(rf"^COPY .*--chown=.* {cache}$", DOCKERFILE, re.MULTILINE)
            local[cache] = str(tmp_path_factory.mktemp("cache"))
            settings = json.dumps({**IMAGE_ENVIRONMENT, **services[name]["environment"]})
            environment = json.loads(
                re.sub("|".join(map(re.escape, local)), lambda m, local=local: local[m[0]], settings)
            )
            assert f"endpoint=http://{s3_address}" in environment["LANCE_FLIGHT_ROOT"]
            assert environment["LANCE_FLIGHT_PUBLIC_ENDPOINT"] == f"http://{s3_address}"
            servers.append(running.enter_context(Server(Root(environment["LANCE_FLIGHT_ROOT"]), env=environment)))
        yield servers


def test_the_image_runs_the_server_as_a_plain_user_and_not_open_to_all():
    (go_version,) = re.findall(r"^go (\d+\.\d+)", (REPO / "go.mod").read_text(), re.MULTILINE)
    assert DOCKERFILE.startswith(f"FROM golang:{go_version} ")
    output, package = re.search(r"CGO_ENABLED=0 go build .* -o (\S+) (\S+)", DOCKERFILE).groups()
    assert (REPO / package / "main.go").exists()
    final_stage = DOCKERFILE.rsplit("\nFROM ", 1)[1]
    assert int(re.search(r"^USER (\d+)", final_stage, re.MULTILINE)[1]) > 0
    (entrypoint,), arguments = (
        json.loads(re.search(rf"^{key} (.*)", final_stage, re.MULTILINE)[1]) for key in ("ENTRYPOINT", "CMD")
    )
    assert f"COPY --from=build {output} {entrypoint}\n" in final_stage

    environment = clean_environment({**IMAGE_ENVIRONMENT, "LANCE_FLIGHT_ROOT": "mem://"})
    refusal = subprocess.run([binary(), *arguments], env=environment, capture_output=True, text=True, timeout=60)
    assert refusal.returncode == 1
    assert "--auth-file" in refusal.stderr


def test_the_services_find_each_other_and_stay_on_loopback(services):
    usage = subprocess.run([binary(), "serve", "--help"], check=True, capture_output=True, text=True).stdout
    variables = {
        f"LANCE_FLIGHT_{flag.upper().replace('-', '_')}" for flag in re.findall(r"^ +--([a-z-]+)", usage, re.MULTILINE)
    }
    scraped = (REPO / "deploy" / "prometheus.yml").read_text()
    for name in REPLICAS:
        environment = {**IMAGE_ENVIRONMENT, **services[name]["environment"]}
        assert {key for key in environment if key.startswith("LANCE_FLIGHT_")} <= variables
        http_port = port_of(environment["LANCE_FLIGHT_HTTP_LISTEN"])
        assert published(services[name], port_of(environment["LANCE_FLIGHT_LISTEN"]))
        assert environment["LANCE_FLIGHT_PUBLIC_URL"] == f"http://{published(services[name], http_port)}"
        assert f'"{name}:{http_port}"' in scraped

    source = urlsplit(re.search(r"url: (\S+)", (REPO / "deploy" / "grafana" / "datasource.yml").read_text())[1])
    assert published(services[source.hostname], source.port)
    ports = [port for service in services.values() for port in service["ports"]]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports}) == len(ports)
    for service in services.values():
        assert all((REPO / volume["source"]).is_file() for volume in mounted_files(service))


def test_the_replicas_share_one_bucket(replicas):
    first, second = (replica.connect(token=ADMIN_TOKEN) for replica in replicas)
    first.stage("shared", blob_table([b"payload"]), upload="part-0")
    assert second.action("commit", "shared", uploads=["part-0"])["version"] == 1
    assert first.payloads("shared", "blob") == [b"payload"]
    (entry,) = second.action("signed_url", "shared", column="blob", indices=[0])["urls"]
    link = urlsplit(entry["url"])._replace(netloc=urlsplit(replicas[0].http).netloc)
    assert payload({**entry, "url": link.geturl()}) == b"payload"


def test_each_dashboard_query_and_alert_names_real_metrics_and_labels(replicas):
    token = re.search(r"credentials: (\S+)", (REPO / "deploy" / "prometheus.yml").read_text())[1]
    exposition(replicas[0].http, token)
    labels_of = {}
    for name, labels in re.findall(r"^(\w+)(\{.*\})? ", exposition(replicas[0].http, token), re.MULTILINE):
        labels_of.setdefault(name, {"job", "instance"}).update(re.findall(r'(\w+)="', labels))

    panels = json.loads((REPO / "deploy" / "grafana" / "dashboard.json").read_text())["panels"]
    targets = [target for panel in panels for target in panel["targets"]]
    assert len(targets) >= len(panels) > 0
    alerts = re.findall(r"expr: (.*)", (REPO / "deploy" / "alerts.yml").read_text())
    targets += [{"expr": query, "legendFormat": ""} for query in alerts]
    for target in targets:
        query = target["expr"]
        names = re.findall(r"\b(?:lance_flight|process|go)_\w+", query)
        grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        used = {*grouped, *re.findall(r'(\w+)!?="', query), *re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])}
        assert names, query
        for name in names:
            assert used <= labels_of[name], query
