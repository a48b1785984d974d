"""Blobs that a put names by URI: stored as references, or copied in."""

import os

import pyarrow as pa

from harness import blob_table, noise, refused
from harness.judge import descriptors, kinds, lance_payloads

MIB = 1 << 20


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def stored_uris(dataset):
    return [d["blob_uri"] for d in dataset.to_table()["blob"].to_pylist()]


def test_references_are_stored_under_their_longest_base(server, name, external):
    odd, deep = write(external / "a b#é%41.bin", b"0123456789"), write(external / "deep" / "x.bin", b"deep")
    values = [str(odd), odd.as_uri(), {"uri": odd.as_uri(), "position": 2, "size": 3}, str(deep)]
    bases = {"top": external.as_uri(), "deep": str(deep.parent) + "/"}
    assert server.client.put(name, blob_table(values), bases=bases, check_external=True)["blob_bytes"] == 0
    server.client.put(name, pa.table({"id": [4], "blob": [str(deep)]}))

    dataset = server.root.lance(name)
    assert kinds(dataset) == [3] * 5
    assert stored_uris(dataset) == [odd.name] * 3 + ["x.bin"] * 2
    expected = [b"0123456789", b"0123456789", b"234", b"deep", b"deep"]
    assert lance_payloads(dataset) == server.client.payloads(name, "blob") == expected

    for url in (str(external / "elsewhere"), "not/absolute"):
        with refused("BAD_REQUEST", '"top"'):
            server.client.put(name, blob_table([b""]), bases={"top": url})


def test_a_uri_outside_the_bases_needs_saying_so(server, name, external):
    file, bases = write(external / "base2" / "a b", b"abc"), {"base": str(external / "base")}
    with refused("EXTERNAL_NOT_ALLOWED", "row 0", "allow_external_blob_outside_bases"):
        server.client.put(name, blob_table([str(file)]), bases=bases)
    server.client.put(name, blob_table([str(file)]), bases=bases, allow_external_blob_outside_bases=True)
    dataset = server.root.lance(name)
    assert stored_uris(dataset) == [file.as_uri()]
    assert lance_payloads(dataset) == [b"abc"]


def test_the_allow_list_holds_in_both_modes_and_for_bases(server, name, external, tmp_path):
    private = write(tmp_path / "private", b"not for the server")
    (external / "link").symlink_to(private)
    climbing = f"{external}/{os.path.relpath(private, external)}"
    for uri in (str(private), str(external / "link"), climbing, str(server.root.path / "x")):
        for mode in ("reference", "ingest"):
            with refused("EXTERNAL_NOT_ALLOWED"):
                server.client.put(
                    name, blob_table([uri]), external_blob_mode=mode, allow_external_blob_outside_bases=True
                )
    with refused("EXTERNAL_NOT_ALLOWED", '"b"'):
        server.client.put(name, blob_table([b""]), bases={"b": str(tmp_path)})
    assert not (server.root.path / f"{name}.lance").exists()


def test_a_missing_object_or_range_fails_only_when_looked_at(server, name, external):
    file, bases = write(external / "a", b"abc"), {"b": str(external)}
    for value in (str(external / "absent"), {"uri": str(file), "position": 1, "size": 3}, str(external / "a" / "x")):
        table = blob_table([str(file), value])
        for command in ({"check_external": True}, {"external_blob_mode": "ingest"}):
            with refused("EXTERNAL_UNAVAILABLE", "row 1"):
                server.client.put(name, table, bases=bases, **command)
        assert server.client.put(name, table, bases=bases)["rows"] == 2


def test_ingest_copies_the_bytes_in(each_server, name, external):
    contents = [b"", b"small", noise(100_000), noise(5 * MIB)]
    files = [write(external / str(i), data) for i, data in enumerate(contents)]
    part = {"uri": files[3].as_uri(), "position": 7, "size": 70_000}
    shared = {"uri": str(files[2]), "source_id": "same"}
    table = blob_table([*map(str, files), None, b"sent", part, shared, shared])
    each_server.client.put(name, table, external_blob_mode="ingest")
    for file in files:
        file.unlink()

    dataset = each_server.root.lance(name)
    assert kinds(dataset) == [0, 0, 1, 2, None, 0, 1, 1, 1]
    assert lance_payloads(dataset) == [*contents, None, b"sent", contents[3][7:70_007], contents[2], contents[2]]
    assert descriptors(dataset)[7] == descriptors(dataset)[8]
    assert each_server.client.action("verify", name, deep=True)["ok"]


def test_ingest_needs_only_the_first_object_of_a_source(client, name, external):
    data = noise(100_000)
    here = {"uri": str(write(external / "here", data)), "source_id": "same"}
    gone = {"uri": str(external / "gone"), "source_id": "same"}
    longer = {"uri": str(write(external / "longer", data + b"!")), "source_id": "same"}
    for reason, values, command in (
        ("EXTERNAL_UNAVAILABLE", [gone, here], {}),
        ("EXTERNAL_UNAVAILABLE", [here, gone], {"max_rows_per_file": 1}),
        ("EXTERNAL_UNAVAILABLE", [here, gone], {"check_external": True}),
        ("BAD_BLOB", [here, {**gone, "position": 0, "size": 70_000}], {}),
        ("BAD_BLOB", [here, longer], {}),
    ):
        with refused(reason):
            client.put(name, blob_table(values), external_blob_mode="ingest", **command)
    result = client.put(name, blob_table([here, gone, gone]).to_batches(2), external_blob_mode="ingest")
    assert result["blob_bytes"] == len(data)
    assert client.payloads(name, "blob") == [data] * 3


def test_ingest_fetches_side_by_side_and_a_source_once(serve, s3, s3_proxy, name):
    objects = {f"external/{name}/{i}.jpg": noise(70_000, i) for i in range(24)}
    for key, data in objects.items():
        s3.put(key, data)
    server = serve("--allow-external", s3.url("external", via=s3_proxy.address), env=s3.env())
    s3_proxy.delay = 0.05
    table = blob_table([{"uri": s3.uri(key), "source_id": key} for key in objects] * 2)
    server.client.put(name, table.to_batches(30), external_blob_mode="ingest")
    assert len(s3_proxy.reads(".jpg")) == len(objects)
    assert s3_proxy.most_in_flight >= 8
    assert lance_payloads(server.root.lance(name)) == [*objects.values()] * 2
