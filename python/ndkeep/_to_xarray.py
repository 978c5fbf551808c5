"""A row as the dataset that xarray would make of its file."""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr

from . import _encoding, _flat, _model_times, _references
from ._errors import warn
from ._integers import is_rounded_as_float

SPLIT_OFFSET = "split_offset_"
DURATION_UNITS = {"days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds"}
DURATION_TYPES = {f"timedelta64[{unit}]" for unit in ["s", "ms", "us", "ns"]}


def _attribute(value: _flat.Item | list[_flat.Item]) -> object:
    if isinstance(value, str) or (isinstance(value, list) and any(isinstance(item, str) for item in value)):
        return value
    array = np.asarray(value)
    # NetCDF has no booleans, and the result must be fit to save.
    return (array.astype(np.int8) if array.dtype == bool else array)[()]


def attributes(stored: _flat.Attributes) -> dict[str, object]:
    return {name: _attribute(value) for name, value in stored.items()}


def warn_of_rounding(name: object) -> None:
    warn(f"{name} has missing values, so its integers are rounded to float64; `to_pandas` gives them exactly")


def _is_duration_of_xarray(variable: _flat.Variable) -> bool:
    units, dtype = (str(variable.attrs.get(name)) for name in ["units", "dtype"])
    return variable.values.type == pa.int64() and units in DURATION_UNITS and dtype in DURATION_TYPES


def _values(name: str, variable: _flat.Variable) -> Any:
    values = variable.values
    kind = values.type
    if pa.types.is_string(kind):
        texts = values.to_numpy(zero_copy_only=False, writable=True)
        if not values.null_count:
            return texts.astype(str)
        texts[values.is_null().to_numpy(zero_copy_only=False)] = np.nan
        return texts
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        try:
            values = values.cast(pa.timestamp("ns") if pa.types.is_timestamp(kind) else pa.duration("ns"))
        except pa.ArrowInvalid:  # Nanoseconds only reach from 1677 to 2262.
            return values.to_numpy(zero_copy_only=False, writable=True)
    elif values.null_count and _is_duration_of_xarray(variable):
        values = values.fill_null(np.iinfo(np.int64).min)  # As xarray wrote it, so that it reads it without rounding.
    elif values.null_count and not pa.types.is_floating(kind):
        if is_rounded_as_float(values):
            warn_of_rounding(name)
        values = values.cast(pa.float32() if kind.bit_width <= 16 else pa.float64(), safe=False)
    return values.to_numpy(zero_copy_only=False, writable=True)


def decoded(name: str, variable: xr.Variable) -> xr.Variable:
    """With the durations and flags that xarray has stored as numbers. What it cannot decode stays as it is."""
    if "_Encoding" in variable.attrs:
        variable.encoding["_Encoding"] = variable.attrs.pop("_Encoding")
    # A missing flag would become true, now or once it is saved.
    if str(variable.attrs.get("dtype")) == "bool" and variable.dtype.kind == "f":
        del variable.attrs["dtype"]
    if _model_times.has_time_units(variable) or variable.dtype.kind not in "iuf":
        return variable
    try:
        result = xr.conventions.decode_cf_variable(name, variable, mask_and_scale=False, concat_characters=False)
        return result.load() if variable._in_memory else result
    except (ValueError, OverflowError, TypeError, AttributeError):
        return variable


def move_coordinates_to_encoding(variable: xr.Variable) -> None:
    """As in xarray, the attribute has made coordinates, and is written again when the dataset is saved."""
    if isinstance(variable.attrs.get("coordinates"), str | list):
        variable.encoding["coordinates"] = " ".join(_references.words(variable.attrs.pop("coordinates")))


def _free_names(variables: Mapping[Any, xr.Variable]) -> dict[Hashable, str]:
    """Other names for the scalars that are called as a dimension, which xarray refuses."""
    dimensions = {dimension for variable in variables.values() for dimension in variable.dims}
    new_names: dict[Hashable, str] = {}
    for name in [name for name, variable in variables.items() if name in dimensions and not variable.dims]:
        new_names[name] = name + "_scalar"
        while new_names[name] in dimensions or new_names[name] in variables:
            new_names[name] += "_"
        warn(f"the scalar {name} is called {new_names[name]}, because a dimension has its name")
    return new_names


def dataset_of(
    variables: Mapping[Any, xr.Variable], attrs: Mapping[str, Any], coordinates: Iterable[str]
) -> xr.Dataset:
    new_names = _free_names(variables)
    whole = xr.Dataset({new_names.get(name, name): variable for name, variable in variables.items()}, attrs=attrs)
    return whole.set_coords([new_names.get(name, name) for name in coordinates])


def to_xarray(dataset: _flat.Dataset) -> xr.Dataset:
    return _encoding.restore_row(without_encoding(dataset), dataset.structure)


def without_encoding(dataset: _flat.Dataset) -> xr.Dataset:
    stored = {
        name: xr.Variable(variable.dims, _values(name, variable).reshape(variable.shape), attributes(variable.attrs))
        for name, variable in dataset.variables.items()
    }
    times = _model_times.decode(stored)
    variables = {name: times[name] if name in times else decoded(name, each) for name, each in stored.items()}
    attrs = attributes(dataset.attrs)
    coordinates = set()
    for name, variable in variables.items():
        coordinates.update(_references.named(name, variable.attrs, ["coordinates"], variables))
        move_coordinates_to_encoding(variable)
    if isinstance(attrs.get("coordinates"), str | list):
        coordinates.update(_references.named("", attrs, ["coordinates"], variables))
        del attrs["coordinates"]
    return dataset_of(variables, attrs, coordinates)


def offsets(part: xr.Dataset) -> dict[str, int]:
    """Where a row of a split file starts along each split dimension."""
    found = {name: value for name, value in part.attrs.items() if name.startswith(SPLIT_OFFSET)}
    return {name.removeprefix(SPLIT_OFFSET): int(value) for name, value in sorted(found.items())}


def join(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    """Puts the rows of a split file together again."""
    if not (dimensions := list(offsets(parts[0]))):
        return parts[0]
    dimension = dimensions[0]
    ordered = sorted(parts, key=lambda part: offsets(part)[dimension])
    slabs = []
    for _, group in itertools.groupby(ordered, key=lambda part: offsets(part)[dimension]):
        slab = [part.copy() for part in group]
        for part in slab:
            del part.attrs[SPLIT_OFFSET + dimension]
        slabs.append(join(slab))
    if dimension not in slabs[0].dims:
        return slabs[0]
    for name in slabs[0].variables:
        pieces = [slab.variables[name].values.ravel() for slab in slabs]
        has_gaps = any(piece.dtype.kind == "f" for piece in pieces)
        if has_gaps and any(piece.dtype.kind in "iu" and is_rounded_as_float(pa.array(piece)) for piece in pieces):
            warn_of_rounding(name)
    # Concatenating would take the finest unit, and overflow the times that needed a coarser one.
    coarse = {
        name: variable.dtype
        for slab in slabs
        for name, variable in slab.variables.items()
        if variable.dtype.kind in "mM" and np.datetime_data(variable.dtype)[0] != "ns"
    }
    slabs = [slab.assign({name: slab.variables[name].astype(kind) for name, kind in coarse.items()}) for slab in slabs]
    whole = xr.concat(slabs, dimension, data_vars="minimal", coords="minimal", compat="override", join="override")
    for name, variable in whole.variables.items():
        if variable.dtype != slabs[0].variables[name].dtype:  # The first row's integers could not hold a later gap.
            variable.encoding.pop("dtype", None)
    return whole
