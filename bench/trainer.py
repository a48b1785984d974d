"""Runs in PyTorch's environment: an epoch under a DataLoader for each line of its input."""

import torch  # isort: skip  # First: it needs a newer C++ library than the one that pyarrow would load.

import json
import sys
import warnings

from lance.torch.data import SafeLanceDataset, get_safe_loader
from samples import payload

import lance_flight

BATCH, WORKERS = 64, 2


class BlobDataset(SafeLanceDataset):  # type: ignore[misc]
    """pylance's dataset gives only descriptors for blobs, so this adds its fastest read of their bytes."""

    def __getitems__(self, indices: list[int]) -> list[tuple[int, bytes]]:
        rows = super().__getitems__(indices)
        blobs = self._ds.read_blobs("blob", indices=indices)
        return [(row["id"], blob) for row, (_, blob) in zip(rows, blobs, strict=True)]


def main(size: int, contender: str, location: str, detail: str) -> None:
    if contender == "pylance":
        dataset = BlobDataset(location, dataset_options={"storage_options": json.loads(detail)})
        batches = get_safe_loader(dataset, BATCH, WORKERS, shuffle=True, collate_fn=list)
    else:
        warnings.filterwarnings("ignore", "lance is not fork-safe")  # These workers do not use it.
        loader = lance_flight.connect(location).dataset(detail).loader(["id", "blob"], BATCH)
        batches = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=WORKERS, persistent_workers=True)
    for order in sys.stdin:
        for batch in batches:
            # Both end with each blob as bytes in this process.
            rows = batch if contender == "pylance" else zip(*batch.to_pydict().values(), strict=True)
            if order == "check\n":
                assert all(blob == payload(row, size) for row, blob in rows), f"{contender} gave wrong bytes"
                break
        print("done", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
