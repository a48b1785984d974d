"""Tokens and grants, on Flight and HTTP alike."""

import base64
import json
import subprocess

import grpc
import pyarrow as pa
import pytest
from pyarrow import flight

from harness import Server, binary, blob_table, raw, refused
from harness.access import token_of, write_tokens
from harness.vitals import eventually
from harness.web import fetch, post

TABLE = blob_table([b"payload"])
GRANTS = {
    "none": {},
    "read": {"team/": "read", "solo": "read"},
    "write": {"team/": "write", "team/a": "read"},
    "admin": {"team/": "admin"},
    "root": {"*": "admin"},
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    auth_file = write_tokens(folder / "auth.json", **GRANTS)
    with Server(folder / "root", "--auth-file", auth_file, "--log-level", "debug") as server:
        for dataset in ("team/a", "teammate/a", "solo", "solo/inner"):
            as_(server, "root").put(dataset, TABLE)
        yield server


def as_(server, name):
    return server.connect(token=token_of(name))


def http(server, path, token=None, body=None):
    """Returns the status and the body."""
    authorization = token and f"Bearer {token}"
    url = server.http + path
    answer = post(url, body, Authorization=authorization) if body else fetch(url, Authorization=authorization)
    return answer.status, answer.body


def admitted(client):
    try:
        return bool(client.action("server_info"))
    except flight.FlightUnauthenticatedError:
        return False


@pytest.mark.parametrize("metadata", [(), (("authorization", "Bearer wrong"),), (("authorization", token_of("root")),)])
def test_every_call_but_health_needs_a_token(guarded, metadata):
    methods = "Handshake ListFlights GetFlightInfo PollFlightInfo GetSchema DoGet DoPut DoExchange DoAction ListActions"
    reflection = [f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo" for version in ("v1", "v1alpha")]
    for method in methods.split() + reflection:
        code, details = raw.refusal(guarded, method, [b""], metadata=metadata)
        assert (code, details.split(":")[0]) == (grpc.StatusCode.UNAUTHENTICATED, "UNAUTHENTICATED"), method
    assert raw.call(guarded, "/grpc.health.v1.Health/Check", [b""], metadata=metadata) == [b"\x08\x01"]


def test_http_takes_the_same_tokens(guarded):
    read = {"op": "scan", "dataset": "team/a"}
    assert [http(guarded, path)[0] for path in ("/healthz", "/", "/metrics", "/v1/datasets")] == [200, 200, 401, 401]
    assert http(guarded, "/metrics", token_of("none"))[0] == 200
    assert [http(guarded, "/v1/read", token, read)[0] for token in (None, *map(token_of, ("none", "read")))] == [
        401,
        403,
        200,
    ]
    assert http(guarded, "/v1/actions/drop", token_of("write"), {"dataset": "team/a"})[0] == 403


def test_a_handshake_answers_with_a_bearer_token(guarded):
    client, bearer = guarded.connect().flight, f"Bearer {token_of('read')}"
    header = client.authenticate_basic_token(b"anybody", token_of("read").encode())
    assert header == (b"authorization", bearer.encode())
    assert client.list_actions(flight.FlightCallOptions(headers=[header]))
    with refused("UNAUTHENTICATED"):
        client.authenticate_basic_token(token_of("read").encode(), b"wrong")

    padded = base64.b64encode(f"u:{token_of('read')}".encode()).decode()
    assert padded.endswith("=")
    with raw.channel(guarded) as connection:
        for sent in (f"Basic {padded}", f"Basic {padded.rstrip('=')}", bearer):
            call = connection.stream_stream(raw.SERVICE + "Handshake")(iter([]), metadata=[("authorization", sent)])
            assert dict(call.initial_metadata())["authorization"] == bearer
            assert list(call) == []


def test_the_older_payload_handshake_works_too(guarded):
    class Login(flight.ClientAuthHandler):
        def authenticate(self, outgoing, incoming):
            outgoing.write(flight.BasicAuth(b"anybody", token_of("read").encode()).serialize())
            self.token = incoming.read()

        def get_token(self):
            return self.token

    client = guarded.connect()
    client.flight.authenticate(Login())
    assert client.payloads("team/a", "blob") == [b"payload"]


def test_an_open_server_accepts_any_handshake(client):
    header = client.flight.authenticate_basic_token(b"user", b"password")
    assert client.flight.list_actions(flight.FlightCallOptions(headers=[header]))


def action(name, **body):
    return lambda client, dataset: client.action(name, dataset, **body)


def put(**command):
    return lambda client, dataset: client.stage(dataset, TABLE, **command)


def get_schema(client, dataset):
    return client.flight.get_schema(flight.FlightDescriptor.for_path(*dataset.split("/")), client.options)


PIECES = pa.table({"piece": [b"a"]})
NEEDS = {
    "read": [
        lambda client, dataset: client.scan(dataset),
        lambda client, dataset: client.payloads(dataset, "blob"),
        lambda client, dataset: client.info(op="scan", dataset=dataset),
        get_schema,
        action("describe"),
        action("list_versions"),
        action("explain", op="scan"),
        action("warm", op="scan"),
        *(action(verb, column="blob") for verb in ("signed_url", "public_url", "object_url")),
    ],
    "write": [
        put(),
        put(mode="create"),
        lambda client, dataset: client.stage(dataset, PIECES, op="put_blob", upload="piece", expect_bytes=1),
        action("commit", uploads=["absent"]),
        action("abort", uploads=["other"]),
        action("list_uploads"),
        action("list_external", prefix="no URI"),
        action("hash_external", uris=[]),
    ],
    "admin": [
        put(mode="overwrite"),
        put(mode="merge", on="id"),
        put(mode="upsert", on="id"),
        put(bases={"base": "file:///nowhere"}),
        action("commit", uploads=["absent"], mode="overwrite"),
        action("delete", filter="id < 0"),
        action("update", set={"id": "id"}, filter="id < 0"),
        action("create_index", column="absent"),
        action("drop_index"),
        action("compact"),
        action("cleanup"),
        action("verify"),
        action("tag", tag="t", version=1),
        action("untag", tag="t"),
        action("restore", version=1),
        action("drop_columns", columns=["absent"]),
        action("rename_columns", columns={"absent": "other"}),
        action("drop"),
    ],
}


@pytest.mark.parametrize("holder", ["none", "read", "write", "admin"])
def test_each_call_needs_its_grant_whether_or_not_the_dataset_exists(guarded, holder):
    client, rank = as_(guarded, holder), ["none", *NEEDS].index
    as_(guarded, "root").put(f"team/{holder}", TABLE)
    for level, calls in NEEDS.items():
        for position, call in enumerate(calls):
            for dataset in (f"team/{holder}", "team/absent", "teammate/a", "elsewhere"):
                try:
                    call(client, dataset)
                    outcome = ""
                except (pa.ArrowException, OSError) as error:
                    outcome = str(error)
                allowed = rank(holder) >= rank(level) and dataset.startswith("team/")
                assert ("FORBIDDEN: " not in outcome) == allowed, (level, position, dataset, outcome)


def test_a_writer_cannot_abort_an_overwrite_that_an_admin_staged(guarded):
    admin, writer = as_(guarded, "admin"), as_(guarded, "write")
    admin.stage("team/a", TABLE, mode="overwrite", upload="the admin's")
    writer.stage("team/a", TABLE, upload="the writer's")
    with refused("FORBIDDEN", "admin"):
        writer.action("abort", "team/a", uploads=["the writer's", "the admin's"])
    assert {"the admin's", "the writer's"} <= {u["upload"] for u in admin.action("list_uploads", "team/a")["uploads"]}
    assert writer.action("abort", "team/a", uploads=["the writer's"])["aborted"] == ["the writer's"]
    assert admin.action("abort", "team/a", uploads=["the admin's"])["aborted"] == ["the admin's"]


def test_a_writer_cannot_commit_an_overwrite_that_an_admin_staged(guarded):
    as_(guarded, "admin").stage("team/a", blob_table([b"other"]), mode="overwrite", upload="replacement")
    with pytest.raises(pa.ArrowException, match=r"FORBIDDEN|UPLOAD_MISMATCH|BAD_REQUEST"):
        as_(guarded, "write").action("commit", "team/a", uploads=["replacement"])
    assert as_(guarded, "read").payloads("team/a", "blob") == [b"payload"]


def test_listings_show_only_what_the_caller_may_read(guarded):
    client = as_(guarded, "read")
    listed = [b"/".join(info.descriptor.path).decode() for info in client.flight.list_flights(options=client.options)]
    assert [name for name in listed if not name.startswith("team/")] == ["solo"]
    assert "team/a" in listed
    assert json.loads(http(guarded, "/v1/datasets", token_of("read"))[1])["datasets"] == listed
    nobody = as_(guarded, "none")
    assert list(nobody.flight.list_flights(options=nobody.options)) == []
    assert nobody.flight.list_actions(nobody.options)


@pytest.mark.parametrize(
    "dataset", ["team/../solo", "team/./a", "team//a", "/team/a", "team/a.lance/data", "team\\..\\solo"]
)
def test_a_name_cannot_lead_out_of_its_grant(guarded, dataset):
    with refused("BAD_REQUEST"):
        as_(guarded, "admin").scan(dataset)
    with refused("BAD_REQUEST"):
        as_(guarded, "admin").put(dataset, TABLE)


def test_no_secret_reaches_a_log_or_an_error(guarded):
    client = as_(guarded, "admin")
    (entry,) = client.action("signed_url", "team/a", column="blob", indices=[0], exact=True)["urls"]
    link = entry["url"].removeprefix(guarded.http)
    assert http(guarded, link) == (200, b"payload")
    errors = [http(guarded, link[:-2])[1].decode(), http(guarded, "/v1/datasets", "secret-of-nobody")[1].decode()]
    for failing in (
        lambda: guarded.connect(token="secret-of-nobody").scan("team/a"),
        lambda: client.put("team/a", blob_table(["s3://bucket/key?X-Amz-Signature=secret-of-the-store"])),
        lambda: client.put("team/a", blob_table(["s3://user:secret-of-the-store@bucket/key"])),
    ):
        with pytest.raises(pa.ArrowException) as caught:
            failing()
        errors.append(str(caught.value))
    everything = guarded.log() + "".join(errors)
    assert "caller=admin" in everything
    assert "secret-of" not in everything
    assert link[-40:-2] not in everything


def test_the_token_command_and_the_auth_file_work_on_a_running_server(serve, tmp_path):
    auth_file = write_tokens(tmp_path / "auth.json", old={"*": "admin"})
    server = serve("--auth-file", auth_file)
    arguments = ["token", "--name", "etl", "--grant", "raw/=write", "--add-to", auth_file]
    made = json.loads(subprocess.run([binary(), *arguments], check=True, capture_output=True).stdout)
    assert made["entry"] in json.loads(auth_file.read_text())["tokens"]
    assert made["token"] not in auth_file.read_text()

    old, new = as_(server, "old"), server.connect(token=made["token"])
    eventually(lambda: admitted(new))
    assert new.put("raw/a", TABLE)["version"] == 1

    auth_file.write_text("{ half written")
    eventually(lambda: admitted(old) and "keeping the previous version" in server.log())
    assert not admitted(server.client)

    auth_file.write_text(json.dumps({"tokens": [made["entry"]]}))
    eventually(lambda: not admitted(old))
    assert http(server, "/v1/datasets", token_of("old"))[0] == 401
    assert admitted(new)


@pytest.mark.parametrize("flag", ["--listen", "--http-listen"])
@pytest.mark.parametrize("address", ["0.0.0.0:0", ":0", "[::]:0"])
def test_an_open_server_refuses_to_listen_beyond_loopback(serve, tmp_path, flag, address):
    with pytest.raises(RuntimeError, match=rf"(?s)exit code 1.*{flag} .*--auth-file.*--insecure"):
        serve(flag, address)
    assert not (tmp_path / "root").exists()


def test_an_auth_file_or_insecure_allows_it(serve, tmp_path):
    locked = write_tokens(tmp_path / "auth.json")
    assert not admitted(serve("--listen", "0.0.0.0:0", "--auth-file", locked).client)
    assert not admitted(serve("--listen", "0.0.0.0:0", "--auth-file", locked, "--insecure").client)
    assert admitted(serve("--listen", "0.0.0.0:0", "--insecure", root="mem://").client)
