"""The listings, the upkeep verbs, and what all client commands share."""

import contextlib
import json
import os
import pty
import re
import socket
import subprocess

from harness import blob_table
from harness.access import self_signed, token_of, write_tokens
from harness.cli import Cli, write_files
from harness.judge import lance_payloads


def test_a_datasets_life(cli, server, client, name):
    for first_id in (0, 2):
        client.put(name, blob_table([b"a", b"b"], first_id))
    assert cli.run("ls", name).stdout == f"{name}\n"
    assert name in json.loads(cli.run("--json", "ls").stdout)["datasets"]
    assert re.search(r"rows +4\n.*blob +blob\n", cli.run("describe", name).stdout, re.DOTALL)
    assert cli.json("describe", name, "--version", "1")["rows"] == 2
    assert cli.run("scan", name, "--columns", "id", "--offset", "1", "--limit", "2").stdout == '{"id":1}\n{"id":2}\n'
    assert cli.json("scan", name, "--blobs", "bytes", "--filter", "id = 3") == [{"id": 3, "blob": "Yg=="}]

    cli.run("tag", name, "first", "1")
    assert cli.json("tag", name, "both")["version"] == 2
    assert [version["tags"] for version in cli.json("versions", name)["versions"]] == [["first"], ["both"]]
    cli.run("untag", name, "both")
    assert cli.json("delete", name, "--where", "id > 0", "--dry-run")["rows"] == 3
    assert cli.json("delete", name, "--indices", "0-1,3") == {"version": 3, "rows": 3}
    assert cli.json("compact", name, "--purge-deleted")["version"] == 4
    assert server.root.lance(name).to_table(columns=["id"])["id"].to_pylist() == [2]
    assert cli.json("cleanup", name)["versions_removed"] == []
    assert cli.json("cleanup", name, "--older-than-seconds", "0", "--dry-run")["versions_removed"] == [2, 3]
    assert "2 versions (2, 3)" in cli.run("cleanup", name, "--older-than", "0d").stdout

    cli.run("restore", name, "--tag", "first")
    client.stage(name, blob_table([b"c"]), upload="worker-0")
    assert "worker-0" in cli.run("uploads", name).stdout
    assert "COMMIT_CONFLICT" in cli.refusal("commit", name, "worker-0", "--if-version", "1", code=5)
    cli.run("commit", name, "worker-0")
    assert lance_payloads(server.root.lance(name)) == [b"a", b"b", b"c"]

    assert cli.json("verify", name, "--deep")["ok"]
    for path in server.root.files(name):
        if path.parent.name == "data":
            path.unlink()
    assert cli.json("verify", name, code=1)["problems"]
    assert "--yes" in cli.refusal("drop", name, code=1)
    cli.run("drop", name, typed="yes\n")
    assert cli.json("describe", name, code=3)["reason"] == "DATASET_NOT_FOUND"


def test_a_bad_command_line_changes_nothing(cli, server, client, name):
    client.put(name, blob_table([b"a"]))
    for words, message in [
        (["put", name], "SOURCE is missing"),
        (["describe", name, "more"], "one argument too many"),
        (["delete", name], "--where"),
        (["delete", name, "--where", ""], "BAD_REQUEST"),
        (["delete", name, "--where", "idd = 1"], '"id"'),
        (["erase", name, "--yes", "--where", " "], "--where"),
        (["get", name, "out", "--indices", "0-99999999999"], "at most"),
        (["get", name, "out", "--indices", "0", "--where", "true"], "at most one of"),
        (["cleanup", name, "--older-than", "-1d"], "14d"),
        (["rename-columns", name, "id"], "OLD=NEW"),
        (["ls", "--server", "http://127.0.0.1"], "grpc://HOST:PORT"),
        (["descibe"], "describe"),
    ]:
        assert message in cli.refusal(*words)
    assert server.root.lance(name).version == 1


def test_a_server_that_is_not_there(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        message = Cli(f"grpc://{address}", tmp_path).refusal("ls", "--retry-for", "0", code=6)
    assert address in message and "LANCE_FLIGHT_SERVER" in message


def test_tokens_and_tls(serve, tmp_path):
    (certificate, key), (mine, my_key) = self_signed(tmp_path, "server"), self_signed(tmp_path, "client")
    tokens = write_tokens(tmp_path / "auth.json", etl={"raw/": "write"})
    server = serve("--auth-file", tokens, "--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", mine)
    location = f"grpc+tls://{server.flight_address}"
    files = {"TLS_CA": certificate, "TLS_CLIENT_CERT": mine, "TLS_CLIENT_KEY": my_key}
    cli = Cli(location, tmp_path, **{f"LANCE_FLIGHT_{variable}": str(path) for variable, path in files.items()})
    assert "LANCE_FLIGHT_TOKEN" in cli.refusal("ls", code=4)
    assert "certificate" in Cli(location, tmp_path).refusal("ls", code=6)

    cli.env["LANCE_FLIGHT_TOKEN"] = token_of("etl")
    write_files(tmp_path, {"photos/a.jpg": b"a"})
    cli.run("put", "raw/pets", "photos")
    assert cli.run("ls").stdout == "raw/pets\n"
    assert "FORBIDDEN" in cli.refusal("compact", "raw/pets", code=4)
    assert token_of("etl") not in cli.run("ls", "--help").stdout


def test_a_progress_bar_is_drawn_only_on_a_terminal(cli, name, tmp_path):
    write_files(tmp_path, {"photos/a.jpg": b"a"})
    cli.env["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    with cli.start("put", name, "photos", stdout=subprocess.DEVNULL, stderr=terminal):
        os.close(terminal)
        drawn = b""
        with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as output:
            while data := output.read(4096):
                drawn += data
    assert b"100%  1/1 rows" in drawn
    assert cli.run("get", name, "out").stderr == ""


def test_completion_knows_datasets_columns_and_choices(cli, client, name):
    client.put(name, blob_table([b"a"]))
    assert "__complete" in cli.run("completion", "bash").stdout
    for words, want in [
        (["describe", name], name),
        (["drop-columns", name, "bl"], "blob"),
        (["url", "--kind", ""], "signed"),
    ]:
        assert cli.run("__complete", *words).stdout.splitlines()[0] == want
