"""Small tables, and checks of a dataset's history by the server and by pylance."""

import pyarrow as pa

from .tables import blob_table, noise


def rows(first, count=1, size=10):
    """Rows whose blobs follow from their ids, in sidecars if they are over 100 bytes."""
    return blob_table([noise(size, i) for i in range(first, first + count)], first, inline=100, dedicated=1000)


def plain(*ids, **columns):
    return pa.table({"id": pa.array(ids, pa.int64()), **columns})


def ids_in(server, dataset):
    """The latest version's ids, in order, once the server and pylance both find it sound and agree on them."""
    verdict = server.client.action("verify", dataset, deep=True)
    assert verdict["problems"] == []
    ids = server.client.scan(dataset, columns=["id"], version=verdict["version"])["id"].to_pylist()
    theirs = server.root.lance(dataset, version=verdict["version"])
    theirs.validate()
    assert theirs.to_table(columns=["id"])["id"].to_pylist() == ids
    return ids


def versions_of(server, dataset):
    return [entry["version"] for entry in server.client.action("list_versions", dataset)["versions"]]


def data_files(root, dataset):
    return [path for path in root.files(dataset) if "data" in path.relative_to(root.path).parts]
