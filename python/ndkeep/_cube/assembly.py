"""Checks the datasets, and makes the `xarray.Dataset`."""

from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.core.indexing import LazilyIndexedArray

from .. import _encoding, _to_xarray
from . import comparing, kinds
from .array import Array, ModelTimes
from .backend import Overlap
from .layout import Layout
from .outline import Outline, Variable
from .placing import Placing
from .roles import Roles


def assemble(outline: Outline, along: str, overlap: Overlap) -> xr.Dataset:
    kinds.inherit_time_units(outline)
    layout = Layout(outline, along)
    kinds.check_all(outline, along)
    roles = Roles(layout)
    for index in roles.indexes:
        comparing.check_index(layout, index)
    placing = Placing(layout, roles, overlap)

    variables: dict[Hashable, xr.Variable] = {
        name: _lazy(each, placing, along) for name, each in outline.variables.items()
    }
    _encoding.restore(variables, {name: each.stored for name, each in outline.variables.items() if each.stored})
    _share_time_units(variables)
    source_file = "source_file"
    while source_file in variables:
        source_file += "_"
    variables[source_file] = xr.Variable(along, _source_files(outline, placing))
    chunks = layout.preferred_chunks(placing.steps.runs, placing.steps.count)
    for variable in variables.values():
        variable.encoding["preferred_chunks"] = {name: chunks[name] for name in chunks if name in variable.dims}
    attrs = _to_xarray.attributes(outline.attrs)
    if outline.coordinates:
        attrs.pop("coordinates", None)
    return _to_xarray.dataset_of(variables, attrs, roles.coordinates | {source_file})


def _lazy(variable: Variable, placing: Placing, along: str) -> xr.Variable:
    reader, axis = placing.place(variable)
    dimensions = list(reader.sizes)
    if axis is not None:
        dimensions.insert(axis, along)
    values = LazilyIndexedArray(Array(reader, axis, placing.steps.count))
    result = xr.Variable(dimensions, values, _to_xarray.attributes(variable.attrs))
    if reader.model_times:
        _move_time_units(result, variable, reader.model_times)
    else:
        result = _to_xarray.decoded(variable.name, result)
    _to_xarray.move_coordinates_to_encoding(result)
    return result.load() if dimensions == [variable.name] else result


def _move_time_units(result: xr.Variable, variable: Variable, times: ModelTimes) -> None:
    units, calendar = times.spellings[0]
    result.attrs = {name: value for name, value in result.attrs.items() if name not in ("units", "calendar")}
    result.encoding = {"units": units, "calendar": calendar}
    # One file's integers could not count another's times.
    if any(other != units for other, _ in times.spellings):
        result.encoding["dtype"], variable.stored = np.dtype(np.float64), None


def _share_time_units(variables: Mapping[Hashable, xr.Variable]) -> None:
    """CF has bounds in the units of their times. Where the files have no common ones, xarray would choose two."""
    for times in [each for each in variables.values() if each.dtype.kind == "M" and "units" not in each.encoding]:
        if (bounds := variables.get(str(times.attrs.get("bounds")))) is not None:
            for each in (times, bounds):
                each.encoding = {"units": "seconds since 1970-01-01", "dtype": np.dtype(np.float64)}


def _source_files(outline: Outline, placing: Placing) -> NDArray[np.object_]:
    giving, _ = placing.share_out(np.ones(len(outline.labels), bool))
    names = [label if name is None else name for name, label in zip(outline.names, outline.labels, strict=True)]
    return np.repeat(np.array(names, object)[giving.owner], giving.length)
