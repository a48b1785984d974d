"""Nothing that someone else put under the root leads the server outside it and the allowed prefixes."""

import contextlib
import dataclasses
import shutil

import lance
import pyarrow as pa
import pytest
from lance.fragment import DataFile

from harness import Root, blob_table, noise
from harness.web import fetch

SECRET = noise(100_000, "secret")
REFUSALS = r"(FORBIDDEN|EXTERNAL_NOT_ALLOWED|CORRUPT|DATASET_NOT_FOUND|UNSUPPORTED): "


def lance_table(value):
    return pa.table({"id": [1], "blob": lance.blob_array([value])})


@pytest.fixture
def outside(tmp_path):
    """A folder that the server must not read, with a dataset and a plain file in it."""
    root = Root.on_disk(tmp_path / "outside")
    root.write("private", lance_table(SECRET), data_storage_version="2.2")
    (root.path / "file").write_bytes(SECRET)
    return root


def linked_dataset(root, name, outside, _):
    (root.path / f"{name}.lance").symlink_to(outside.uri("private"))


def linked_data_folder(root, name, outside, _):
    shutil.copytree(outside.uri("private"), root.uri(name), ignore=shutil.ignore_patterns("data"))
    (root.path / f"{name}.lance" / "data").symlink_to(outside.path / "private.lance" / "data")


def linked_sidecar(root, name, outside, _):
    shutil.copytree(outside.uri("private"), root.uri(name))
    (sidecar,) = (path for path in root.files(name) if path.suffix == ".blob")
    sidecar.unlink()
    sidecar.symlink_to(outside.path / "file")


def data_file_path_that_climbs(root, name, outside, _):
    private = outside.lance("private")
    fragment = private.get_fragments()[0].metadata
    (file,) = fragment.files
    path = "../" * 30 + f"{outside.uri('private').lstrip('/')}/data/{file.path}"
    climbing = DataFile(path, file.fields, file.column_indices, file.file_major_version, file.file_minor_version)
    operation = lance.LanceOperation.Overwrite(private.schema, [dataclasses.replace(fragment, files=[climbing])])
    lance.LanceDataset.commit(root.uri(name), operation)


def shallow_clone(root, name, outside, _):
    outside.lance("private").shallow_clone(root.uri(name), 1)


def reference_to(root, name, uri):
    root.write(name, lance_table(uri), data_storage_version="2.2", allow_external_blob_outside_bases=True)


def external_uri(root, name, outside, _):
    reference_to(root, name, (outside.path / "file").as_uri())


def allowed_uri_that_is_a_link(root, name, outside, allowed):
    (allowed / "innocent").symlink_to(outside.path / "file")
    reference_to(root, name, (allowed / "innocent").as_uri())


@pytest.mark.parametrize(
    "plant",
    [
        linked_dataset,
        linked_data_folder,
        linked_sidecar,
        data_file_path_that_climbs,
        shallow_clone,
        external_uri,
        allowed_uri_that_is_a_link,
    ],
)
def test_a_planted_dataset_opens_nothing_outside(serve, outside, tmp_path, plant):
    (allowed := tmp_path / "allowed").mkdir()
    server = serve("--allow-external", allowed)
    plant(server.root, "planted", outside, allowed)
    client, before = server.client, outside.files()

    def follow_link():
        (entry,) = client.action("signed_url", "planted", column="blob", indices=[0], exact=True)["urls"]
        status, reason = fetch(entry["url"]).refusal
        raise pa.ArrowInvalid(f"{reason}: the link gave {status}")

    for read in (
        lambda: client.payloads("planted", "blob"),
        lambda: client.scan("planted", blobs="bytes"),
        follow_link,
    ):
        with pytest.raises(pa.ArrowException, match=REFUSALS):
            read()
    for action, body in (("compact", {}), ("cleanup", {"older_than_seconds": 0}), ("drop", {})):
        with contextlib.suppress(pa.ArrowException):
            client.action(action, "planted", **body)
    assert outside.files() == before


def test_a_put_does_not_write_through_a_linked_folder(serve, outside):
    server = serve()
    (server.root.path / "team").symlink_to(outside.path)
    before = outside.files()
    with pytest.raises(pa.ArrowException, match=REFUSALS):
        server.client.put("team/new", blob_table([b"x"]))
    assert outside.files() == before
    assert list(server.client.flight.list_flights()) == []
