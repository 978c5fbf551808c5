"""One variable of a cube, which reads what is asked of it and no more."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from xarray.backends import BackendArray
from xarray.core import indexing

from .. import _flat, _model_times
from .outline import Integers, Rows
from .runs import Runs
from .servers import Version

# The executable holds an answer whole, so a large selection is asked for in parts.
REQUEST_BYTES = 32 << 20


@dataclass(frozen=True)
class ModelTimes:
    """The units and the calendar in which each dataset counts."""

    spellings: Sequence[tuple[str, str]]
    of_dataset: Any


@dataclass(frozen=True)
class Reader:
    """Reads a variable with the steps as its first axis."""

    version: Version
    rows: Rows
    name: str
    stored: pa.DataType
    along: str | None  # `None` reads a dataset's whole variable as one step.
    runs: Runs  # Of rows.
    sizes: dict[str, int]  # Of the other axes.
    model_times: ModelTimes | None

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object) if self.model_times or self.stored == pa.utf8() else self._dtype_in_transit

    @property
    def _dtype_in_transit(self) -> np.dtype[Any]:
        if pa.types.is_temporal(self.stored):
            return np.dtype(f"{'M' if pa.types.is_timestamp(self.stored) else 'm'}8[{self.stored.unit}]")
        return np.dtype(np.int32 if self.stored == pa.utf8() else self.stored.to_pandas_dtype())

    def steps_per_request(self, positions: Sequence[Integers] | None = None) -> int:
        values = math.prod(self.sizes.values() if positions is None else map(len, positions))
        return max(1, REQUEST_BYTES // max(1, values * self.dtype.itemsize))

    def read(self, steps: Integers, positions: Sequence[Integers] | None = None) -> Any:
        """Each of the lists is sorted, and has no number twice. Without `positions`, the other axes are read whole."""
        positions = [np.arange(size) for size in self.sizes.values()] if positions is None else positions
        values = np.empty([len(steps), *map(len, positions)], self.dtype)
        at_once = self.steps_per_request(positions)
        for first in range(0, len(steps) if values.size else 0, at_once):
            self._fill(values[first : first + at_once], steps[first : first + at_once], positions)
        return values

    def _fill(self, values: Any, steps: Integers, positions: Sequence[Integers]) -> None:
        runs = self.runs.of_selection(steps)
        raw = np.empty(values.shape, self._dtype_in_transit) if self.dtype == object else values
        selection = {
            "variable": self.name,
            "code": _flat.TYPES.index(self.stored),
            "along": self.along,
            "steps": len(steps),
            "axes": [[name, _ranges(wanted)] for name, wanted in zip(self.sizes, positions, strict=True)],
            "rows": self._wanted_rows(runs),
        }
        texts = self.version.read(selection, raw.reshape(-1).view(np.uint8).data)
        if self.model_times:
            values[...] = np.nan
            to, row, _ = runs.steps()
            spelling = self.model_times.of_dataset[self.rows.datasets[row]]
            for position in np.unique(spelling):
                own = to[spelling == position]
                values[own] = _model_times.decode_numbers(raw[own], *self.model_times.spellings[position])
        elif self.dtype == object:
            values[...] = np.array([*texts, np.nan], object)[raw]

    def _wanted_rows(self, runs: Runs) -> list[Any]:
        by_row: dict[int, list[list[int]]] = {}
        for row, *run in np.column_stack([runs.owner, runs.to, runs.start, runs.length]).tolist():
            by_row.setdefault(row, []).append(run)
        offsets = [self.rows.offsets.get(name) for name in self.sizes]
        return [
            [*self.rows.addresses[row].tolist(), [0 if each is None else int(each[row]) for each in offsets], own]
            for row, own in by_row.items()
        ]


def _ranges(positions: Integers) -> Any:
    breaks = np.flatnonzero(np.diff(positions) > 1)
    return np.column_stack([positions[np.append(0, breaks + 1)], positions[np.append(breaks, -1)] + 1]).tolist()


class Array(BackendArray):
    """Has the steps at `axis`. Without an axis it is the reader's only step."""

    def __init__(self, reader: Reader, axis: int | None, steps: int) -> None:
        self._reader, self._axis = reader, axis
        shape = list(reader.sizes.values())
        self.shape = tuple(shape if axis is None else [*shape[:axis], steps, *shape[axis:]])
        self.dtype = reader.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        if isinstance(key, indexing.VectorizedIndexer):
            return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)
        return self._read(key.tuple)

    def _read(self, key: tuple[Any, ...]) -> Any:
        wanted = [
            np.arange(*each.indices(size)) if isinstance(each, slice) else np.atleast_1d(each) % size
            for each, size in zip(key, self.shape, strict=True)
        ]
        distinct = [each if (np.diff(each) > 0).all() else np.unique(each) for each in wanted]
        if self._axis is None:
            values = self._reader.read(np.zeros(1, np.int64), distinct)[0, ...]
        else:
            others = distinct[: self._axis] + distinct[self._axis + 1 :]
            values = np.moveaxis(self._reader.read(distinct[self._axis], others), 0, self._axis)
        for axis, (asked, read) in enumerate(zip(wanted, distinct, strict=True)):
            if asked is not read:
                values = values.take(np.searchsorted(read, asked), axis)
        return values[(*(0 if isinstance(each, int | np.integer) else slice(None) for each in key), ...)]
