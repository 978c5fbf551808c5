"""Makes the variables of a cube, and decides which of them have its dimension."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from xarray.core.indexing import LazilyIndexedArray

from .. import _encoding, _references, _to_xarray
from . import comparing, kinds, misfits, steps
from .array import Array, Reader
from .backend import Overlap
from .layout import Layout
from .outline import Flags, Integers, Outline, Variable
from .runs import Runs

_BOUNDS = ["bounds", "climatology"]


def assemble(outline: Outline, along: str, overlap: Overlap) -> xr.Dataset:
    kinds.inherit_time_units(outline)
    layout = Layout(outline, along)
    # Bounds come last, because a filter can only name the calendar that they inherit by its owner.
    bounds = {name for owner in outline.variables.values() for name in kinds.references(outline, owner, _BOUNDS)}
    for variable in sorted(outline.variables.values(), key=lambda variable: variable.name in bounds):
        kinds.check(outline, variable, along)
    return _Assembly(layout, overlap).cube()


class _Assembly:
    def __init__(self, layout: Layout, overlap: Overlap) -> None:
        self.layout, self.outline, self.along, self.overlap = layout, layout.outline, layout.along, overlap
        variables = self.outline.variables
        self.coordinates = set(_references.named("", {"listed": self.outline.coordinates}, ["listed"], variables))
        self.coordinates |= self._named(list(variables.values()), ["coordinates"])
        indexes = [each for each in variables.values() if layout.is_index(each) and each.name != self.along]
        for index in indexes:
            comparing.check_index(layout, index)
        # These hold for a dimension, and so for every dataset that has the dimension.
        self.of_dimensions = {index.name for index in indexes} | self._named(indexes, ["bounds"])
        self.of_steps = {self.along} | self._named([layout.coordinate] if layout.coordinate else [], _BOUNDS)
        described = self._named(list(variables.values()), [*_BOUNDS, "grid_mapping"])
        self.auxiliary = self.coordinates | self.of_dimensions | self.of_steps | described
        self.steps = self._arrange()
        self._shared_out: dict[bytes, tuple[Runs, Runs]] = {}

    def _named(self, owners: list[Variable], keys: list[str]) -> set[str]:
        return {name for owner in owners for name in kinds.references(self.outline, owner, keys)}

    def _is_stepped(self, variable: Variable) -> bool:
        """Whether it has the dimension, whatever its values are."""
        if variable.name in self.of_steps or any(self.along in kind.dimensions for kind in variable.kinds):
            return True
        return (
            self.layout.is_new and variable.name not in self.auxiliary and bool(self.layout.lengths[variable.has].any())
        )

    def _arrange(self) -> steps.Steps:
        layout, lengths = self.layout, self.layout.lengths
        in_key_order = steps.Steps.in_order(np.flatnonzero(lengths), lengths)
        if layout.coordinate is None or not in_key_order.count:
            return in_key_order
        values = layout.reader(layout.coordinate, in_key_order.runs, in_key_order.count).read(
            np.arange(in_key_order.count)
        )
        data = [
            each
            for each in self.outline.variables.values()
            if each.name not in self.auxiliary and self._is_stepped(each)
        ]
        has = np.array([each.has for each in data], bool).reshape(len(data), len(lengths))
        patterns, pattern_of_dataset = np.unique(has.T, axis=0, return_inverse=True)
        contents = [frozenset(each.name for each, is_in in zip(data, row, strict=True) if is_in) for row in patterns]

        def refusal(one: int, other: int) -> Exception:
            what = f"{{0}} and {{1}} overlap in {self.along}"
            return misfits.misfit(self.outline, what, (one, other), None, 'pass overlap="first", "last" or "keep"')

        return steps.by_coordinate(
            values, lengths, [contents[at] for at in pattern_of_dataset.ravel()], self.overlap, refusal
        )

    def _share_out(self, has: Flags) -> tuple[Runs, Runs]:
        if (key := np.packbits(has).tobytes()) not in self._shared_out:
            self._shared_out[key] = self.steps.shared_out(has)
        return self._shared_out[key]

    def _lay_out(self, variable: Variable) -> tuple[Reader, int | None]:
        """Gives its reader, and the axis that has the steps."""
        has_no_steps = variable.has & (self.layout.lengths == 0)
        # What a dataset with an empty dimension says goes for no step.
        stepless = np.flatnonzero(has_no_steps & (self.layout.sizes.get(self.along, -1) < 0))
        datasets = np.flatnonzero(variable.has & ~has_no_steps)
        datasets = (
            np.concatenate([stepless, datasets]) if len(stepless) + len(datasets) else np.flatnonzero(variable.has)
        )
        giving, others = self._share_out(variable.has)
        if self._is_stepped(variable):
            if len(stepless) and len(giving.owner):
                raise self._without_steps(variable, int(giving.owner[0]), int(stepless[0]))
        else:
            differing = None
            if not self.layout.is_index(variable):
                differing = comparing.first_that_differs(self.layout, variable, datasets)
            is_for_all = (
                len(stepless) or variable.name in self.of_dimensions or giving.length.sum() in (0, self.steps.count)
            )
            if differing is None and is_for_all:
                return self._first_of(variable, datasets), None
            if differing is not None and len(stepless):
                raise self._without_steps(variable, differing, int(stepless[0]))
        reader = self.layout.reader(variable, giving, self.steps.count)
        if len(others.owner) and self.overlap not in ("first", "last") and variable.name != self.along:
            comparing.check_shared_steps(self.layout, variable, reader, giving, others)
        return reader, variable.dimensions.index(self.along) if self.along in variable.dimensions else 0

    def _first_of(self, variable: Variable, datasets: Integers) -> Reader:
        return self.layout.reader(
            variable, Runs.one_after_another(datasets[:1], np.ones(1, np.int64)), 1, is_stepped=False
        )

    def _without_steps(self, variable: Variable, other: int, stepless: int) -> Exception:
        what = f"{variable.name} differs between {{0}} and {{1}}, which has no {self.along} to put it at"
        remedy = f"leave it out with drop_variables={variable.name!r}"
        filter = f"{misfits.field(self.along)} IS NOT NULL" if self.layout.coordinate else None
        return misfits.misfit(self.outline, what, (other, stepless), filter, remedy)

    def _variable(self, variable: Variable) -> xr.Variable:
        reader, axis = self._lay_out(variable)
        dimensions = list(reader.sizes)
        if axis is not None:
            dimensions.insert(axis, self.along)
        lazy = LazilyIndexedArray(Array(reader, axis, self.steps.count))
        result = xr.Variable(dimensions, lazy, _to_xarray.attributes(variable.attrs))
        if reader.model_times:
            units, calendar = reader.model_times.spellings[0]
            result.attrs = {name: value for name, value in result.attrs.items() if name not in ("units", "calendar")}
            is_agreed = all(other == units for other, _ in reader.model_times.spellings)
            # One file's integers could not count another's times.
            result.encoding = {"units": units, "calendar": calendar} | ({} if is_agreed else {"dtype": np.dtype("f8")})
            variable.stored = variable.stored if is_agreed else None
        else:
            result = _to_xarray.decoded(variable.name, result)
        if isinstance(result.attrs.get("coordinates"), str | list):
            result.encoding["coordinates"] = " ".join(_references.words(result.attrs.pop("coordinates")))
        return result.load() if dimensions == [variable.name] else result

    def _source_files(self) -> xr.Variable:
        giving, _ = self._share_out(np.ones(len(self.outline.labels), bool))
        pairs = zip(self.outline.names, self.outline.labels, strict=True)
        names = np.array([label if name is None else name for name, label in pairs], object)
        return xr.Variable(self.along, np.repeat(names[giving.owner], giving.length))

    def cube(self) -> xr.Dataset:
        variables: dict[Hashable, xr.Variable] = {
            name: self._variable(each) for name, each in self.outline.variables.items()
        }
        _encoding.restore(
            variables, {name: each.stored for name, each in self.outline.variables.items() if each.stored}
        )
        chunks = self.layout.preferred_chunks(self.steps.runs, self.steps.count)
        source_file = "source_file"
        while source_file in variables:
            source_file += "_"
        variables[source_file] = self._source_files()
        for variable in variables.values():
            variable.encoding["preferred_chunks"] = {
                name: chunks[name] for name in map(str, variable.dims) if name in chunks
            }
        attrs: dict[str, Any] = _to_xarray.attributes(self.outline.attrs)
        if self.outline.coordinates:
            attrs.pop("coordinates", None)
        return _to_xarray.dataset_of(variables, attrs, self.coordinates | {source_file})
