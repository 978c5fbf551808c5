"""The dimensions of a cube, and readers that lay a variable out along them."""

from collections.abc import Mapping

import numpy as np

from .. import _filters
from .._errors import UsageError, explained
from . import kinds, misfits
from .array import ModelTimes, Reader
from .outline import Integers, Outline, Variable
from .runs import Runs


class Layout:
    def __init__(self, outline: Outline, along: str) -> None:
        self.outline, self.along = outline, along
        self.coordinate = outline.variables.get(along)
        if self.coordinate and (others := [name for name in self.coordinate.dimensions if name != along]):
            message = f"{along} is no dimension, but a variable along {', '.join(others)}"
            raise UsageError(explained(message, f"pass concat_dim={others[0]!r}, and then use `swap_dims` or `sortby`"))
        # For each dimension its size in each dataset, or -1.
        self.sizes: dict[str, Integers] = {}
        for variable in outline.variables.values():
            for dimension in dict.fromkeys(name for kind in variable.kinds for name in kind.dimensions):
                self.sizes[dimension] = np.maximum(self.sizes.get(dimension, -1), variable.sizes(dimension))
        self.longest = {dimension: int(sizes.max()) for dimension, sizes in self.sizes.items()}
        self.is_new = along not in self.sizes
        self.lengths = self._lengths()
        self.lacks_dimension = (self.lengths == 0) & (self.sizes.get(along, -1) < 0)
        self._known_runs: dict[tuple[int, str | None, bytes], tuple[Runs, Runs]] = {}

    def _lengths(self) -> Integers:
        """How many steps each dataset has. One without the dimension has none, like a file with a land mask."""
        lengths = self.sizes.get(self.along, np.full(len(self.outline.labels), -1))
        if self.coordinate is None:
            return np.ones_like(lengths) if self.is_new else np.maximum(lengths, 0)
        if (unordered := (lengths > 0) & ~self.coordinate.has).any():
            what = f"{self.along} has a coordinate in {{0}}, and none in {{1}}"
            datasets = int(self.coordinate.has.argmax()), int(unordered.argmax())
            raise misfits.misfit(self.outline, what, datasets, f"{_filters.field(self.along)} IS NOT NULL")
        return np.where(lengths < 0, self.coordinate.has, lengths).astype(np.int64)

    def reader(self, variable: Variable, runs: Runs, steps: int) -> Reader:
        """For `steps` steps, of which these runs of datasets give all or some."""
        return self._reader(variable, runs, steps, self.along)

    def whole_reader(self, variable: Variable, datasets: Integers) -> Reader:
        """With a step for each of these datasets, for a variable without the dimension."""
        return self._reader(variable, Runs.one_after_another(datasets, np.ones_like(datasets)), len(datasets), None)

    def _reader(self, variable: Variable, runs: Runs, steps: int, along: str | None) -> Reader:
        sizes = {name: self.longest[name] for name in variable.dimensions if name != self.along}
        is_padded = any((variable.sizes(name)[runs.owner] < size).any() for name, size in sizes.items())
        stored = kinds.value_type(variable, has_gaps=is_padded or bool(runs.length.sum() < steps))
        times = None
        if kinds.has_model_times(variable):
            spellings = [(kind.attributes["units"], kind.attributes["calendar"]) for kind in variable.kinds]
            times = ModelTimes(spellings, variable.kind_of_dataset)
        in_rows = self._in_rows(variable, runs, along)
        return Reader(self.outline.version, self.outline.rows, variable.name, stored, along, in_rows, sizes, times)

    def _in_rows(self, variable: Variable, runs: Runs, along: str | None) -> Runs:
        """Most variables have the same, and share them."""
        rows, needed, sizes = self.outline.rows, variable.needed_rows(), variable.sizes_in_rows(along)
        key = id(runs), along, np.packbits([needed, sizes < 0]).tobytes()
        if key not in self._known_runs:
            # Holding on to the runs keeps their id theirs.
            self._known_runs[key] = runs, runs.in_rows(rows, needed, rows.offsets_along(along), sizes)
        return self._known_runs[key][1]

    def preferred_chunks(self, runs: Runs, steps: int) -> Mapping[str, tuple[int, ...]]:
        """One for each row, because a row is read whole."""
        rows = self.outline.rows
        sizes = np.full(len(rows.datasets), -1)
        if self.along in rows.offsets:
            for variable in self.outline.variables.values():
                sizes = np.maximum(sizes, variable.sizes_in_rows(self.along))
        in_rows = runs.in_rows(rows, np.ones(len(sizes), bool), rows.offsets_along(self.along), sizes)
        edges = {
            name: np.append(offsets, self.longest[name])
            for name, offsets in rows.offsets.items()
            if name in self.longest
        }
        edges[self.along] = np.concatenate([[0, steps], in_rows.to])
        return {name: tuple(np.diff(np.unique(each)).tolist()) or (0,) for name, each in edges.items()}
