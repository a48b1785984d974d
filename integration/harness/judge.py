"""What the official library makes of a dataset."""


def lance_payloads(dataset, column="blob"):
    """Every row's bytes, or None, as pylance reads them."""
    rows = dataset.count_rows()
    return [payload for _, payload in dataset.read_blobs(column, indices=list(range(rows)))] if rows else []


def descriptors(dataset, column="blob"):
    """Every row's (kind, blob_id, position, size), or None."""
    stored = dataset.to_table(columns=[column])[column].to_pylist()
    return [d and (d["kind"], d["blob_id"], d["position"], d["size"]) for d in stored]


def kinds(dataset, column="blob"):
    return [d and d[0] for d in descriptors(dataset, column)]


def fragment_rows(dataset):
    return [fragment.count_rows() for fragment in dataset.get_fragments()]
