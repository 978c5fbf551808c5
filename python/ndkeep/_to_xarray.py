"""A row as the dataset that xarray would make of its file."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr

from . import _flat

SPLIT_OFFSET = "split_offset_"
REAL_CALENDARS = {"standard", "gregorian", "proleptic_gregorian"}


def _attribute(value: _flat.Item | list[_flat.Item]) -> object:
    if isinstance(value, str) or (isinstance(value, list) and any(isinstance(item, str) for item in value)):
        return value
    array = np.asarray(value)
    # NetCDF has no booleans, and the result must be fit to save.
    return (array.astype(np.int8) if array.dtype == bool else array)[()]


def _attributes(attributes: _flat.Attributes) -> dict[str, object]:
    return {name: _attribute(value) for name, value in attributes.items()}


def _values(values: pa.Array) -> Any:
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
    elif values.null_count and not pa.types.is_floating(kind):
        values = values.cast(pa.float32() if kind.bit_width <= 16 else pa.float64(), safe=False)
    return values.to_numpy(zero_copy_only=False, writable=True)


def _wants_cftime(variable: xr.Variable) -> bool:
    if str(variable.attrs.get("calendar", "standard")).lower() in REAL_CALENDARS:
        return False
    try:
        xr.coders.CFDatetimeCoder(use_cftime=True).decode(variable).load()
    except (ValueError, OverflowError, TypeError):
        return False
    return True


def to_xarray(dataset: _flat.Dataset) -> xr.Dataset:
    variables = {
        name: xr.Variable(variable.dims, _values(variable.values).reshape(variable.shape), _attributes(variable.attrs))
        for name, variable in dataset.variables.items()
    }
    # What still has units in a real calendar was left as numbers on purpose. Bounds follow their coordinate.
    times = {name: _wants_cftime(variable) for name, variable in variables.items() if _has_time_units(variable)}
    times |= {str(variables[name].attrs.get("bounds")): wanted for name, wanted in times.items()}
    for variable in variables.values():
        if "_Encoding" in variable.attrs:
            variable.encoding["_Encoding"] = variable.attrs.pop("_Encoding")
    raw = xr.Dataset(variables, attrs=_attributes(dataset.attrs))
    return xr.decode_cf(raw, mask_and_scale=False, concat_characters=False, decode_times=times or True).load()


def _has_time_units(variable: xr.Variable) -> bool:
    return "since" in str(variable.attrs.get("units"))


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
    # Concatenating would take the finest unit, and overflow the times that needed a coarser one.
    coarse = {
        name: variable.dtype
        for slab in slabs
        for name, variable in slab.variables.items()
        if variable.dtype.kind in "mM" and np.datetime_data(variable.dtype)[0] != "ns"
    }
    slabs = [slab.assign({name: slab.variables[name].astype(kind) for name, kind in coarse.items()}) for slab in slabs]
    return xr.concat(slabs, dimension, data_vars="minimal", coords="minimal", compat="override", join="override")
