"""What the chosen datasets hold, without their values. `src/query/cube/outline.rs` makes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _flat
from .._errors import UsageError, explained, warn
from .._process import Place
from .servers import Version

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Rows:
    """The table's rows. A dataset has several if its file was split."""

    addresses: Integers
    datasets: Integers
    offsets: Mapping[str, Integers]  # By split dimension.

    def offsets_along(self, dimension: str | None) -> Integers:
        if dimension is None or dimension not in self.offsets:
            return np.zeros(len(self.datasets), np.int64)
        return self.offsets[dimension]


@dataclass(frozen=True)
class Kind:
    """What a variable is in some of the datasets."""

    dimensions: tuple[str, ...]
    code: int  # A position in `_flat.TYPES`.
    attributes: Mapping[str, str]  # Only those that say what it means.
    dataset: int  # The first that has it so.


class Variable:
    """A variable across all datasets."""

    def __init__(self, name: str, data: Mapping[str, Any], attrs: _flat.Attributes, rows: Rows) -> None:
        self.name, self.attrs, self._rows = name, attrs, rows
        self.has_missing_integers: bool = data["has_missing_integers"]
        self.has_far_values: bool = data["has_far_values"]
        self.stored: Mapping[str, Any] | None = data["stored"]
        self._shapes = [
            dict(zip(data["kinds"][kind]["dimensions"], shape, strict=True)) for kind, shape in data["forms"]
        ]
        self._form_of_row = np.array(data["rows"], np.int32)
        self.kind_of_dataset = np.full(rows.datasets.max() + 1, -1, np.int32)
        self.kind_of_dataset[rows.datasets] = np.array([kind for kind, _ in data["forms"]] + [-1])[self._form_of_row]
        self.has: Flags = self.kind_of_dataset >= 0
        firsts = dict(zip(*np.unique(self.kind_of_dataset, return_index=True), strict=True))
        self.kinds = [
            Kind(tuple(kind["dimensions"]), kind["code"], kind["attributes"], int(firsts.get(position, 0)))
            for position, kind in enumerate(data["kinds"])
        ]
        self.dimensions = max((kind.dimensions for kind in self.kinds), key=len)
        self.is_index = self.dimensions == (name,)

    def sizes_in_rows(self, dimension: str | None) -> Integers:
        """-1 where a row lacks the variable, or that lacks the dimension."""
        return np.array([shape.get(dimension, -1) for shape in self._shapes] + [-1], np.int64)[self._form_of_row]

    def sizes(self, dimension: str) -> Integers:
        """As `sizes_in_rows`, for whole datasets."""
        in_rows = self.sizes_in_rows(dimension)
        ends = np.where(in_rows < 0, -1, in_rows + self._rows.offsets_along(dimension))
        sizes = np.full(len(self.has), -1, np.int64)
        np.maximum.at(sizes, self._rows.datasets, ends)
        return sizes

    def needed_rows(self) -> Flags:
        """A split file repeats a variable along each split dimension that the variable lacks."""
        needed = self._form_of_row >= 0
        for dimension, offsets in self._rows.offsets.items():
            needed &= (offsets == 0) | (self.sizes_in_rows(dimension) >= 0)
        return needed


@dataclass(frozen=True)
class Outline:
    """Datasets are numbered in the order of their keys."""

    version: Version
    labels: list[str]  # How messages name each dataset.
    names: list[str | None]  # Each one's `source_file`.
    rows: Rows
    variables: dict[str, Variable]
    attrs: _flat.Attributes
    coordinates: list[str]  # The global attributes of that name.

    @classmethod
    def read(cls, place: Place, name: int | str | None, query: Mapping[str, Any]) -> Self:
        version, data, payload = Version.outline(place, name, query)
        for warning in data["warnings"]:
            warn(warning["message"])
        if not data["labels"]:
            raise UsageError(explained("no dataset is chosen for the cube", "check `filter` and `prune`"))
        offsets = {dimension: np.array(each, np.int64) for dimension, each in data["offsets"].items()}
        rows = Rows(np.array(data["addresses"], np.int64), np.array(data["datasets"], np.int64), offsets)
        agreed = _flat.decode(payload)
        variables = {
            name: Variable(name, each, agreed.variables[name].attrs, rows) for name, each in data["variables"].items()
        }
        return cls(version, data["labels"], data["names"], rows, variables, agreed.attrs, data["coordinates"])
