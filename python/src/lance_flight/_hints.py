"""What is known of a put's data besides its values: the put's arguments, and the dataset that it goes to."""

from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

from . import errors

Orient = Literal["rows", "columns"] | None

_REFERENCE_OPTIONS = ("external_blob_mode", "bases", "allow_external_blob_outside_bases")


@dataclass
class Hints:
    """The dataset is asked about only when the data leaves a doubt, and then once."""

    blobs: Collection[str]
    types: Mapping[str, pa.DataType]
    orient: Orient
    command: Mapping[str, Any]
    read_schema: Callable[[], pa.Schema]
    describe: Callable[[], Mapping[str, Any]]

    def __post_init__(self) -> None:
        if self.orient not in (None, "rows", "columns"):
            raise ValueError(f'orient is "rows" or "columns", not {self.orient!r}')

    @property
    def mode(self) -> str:
        return str(self.command["mode"])

    @property
    def is_by_key(self) -> bool:
        return self.mode in ("merge", "upsert")

    @property
    def key(self) -> list[str]:
        return list(self.command["on"] or self.command["primary_key"] or ())

    @property
    def blob_holders(self) -> set[str]:
        """The top-level columns that `blobs` names or reaches into."""
        return {path.partition(".")[0] for path in self.blobs}

    @cached_property
    def stored(self) -> Mapping[str, pa.Field]:
        """The columns that the rows will join. There are none if the put starts the dataset anew."""
        if self.mode in ("create", "overwrite"):
            return {}
        try:
            return {field.name: field for field in self.read_schema()}
        except errors.DatasetNotFound:
            return {}

    @cached_property
    def takes_references(self) -> bool:
        """Whether the server would accept the path of a file in place of its bytes."""
        if any(self.command.get(option) for option in _REFERENCE_OPTIONS):
            return True
        try:
            return bool(self.describe().get("bases"))
        except errors.DatasetNotFound:
            return False

    def has_no_place_for(self, name: str) -> bool:
        """Whether this is an append to a dataset that lacks the column."""
        return self.mode == "append" and bool(self.stored) and name not in self.stored

    def require_same_columns(self, unit: str, place: int, names: Set[str], first: Set[str]) -> None:
        """In an append, a column that a row leaves out is null. By key, that null would replace a stored value."""
        if self.is_by_key and names != first:
            odd = min(names ^ first)
            has, lacks = (place, 0) if odd in names else (0, place)
            raise ValueError(
                f"{unit} {has} of the {self.mode} names {odd!r} and {unit} {lacks} does not; "
                f"{self.mode} each set of columns on its own, or give None to set a null"
            )
