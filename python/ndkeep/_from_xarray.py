"""An xarray dataset as a row."""

import json
from collections.abc import Hashable, Iterator, Mapping
from datetime import datetime
from typing import Any

import cftime
import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from . import _flat, _stored_units
from ._errors import NdkeepError, explained, warn
from ._model_times import REAL_CALENDARS

GREGORIAN_START = np.datetime64("1582-10-15")


def _plain(value: object) -> object:
    match value:
        case np.datetime64() | np.timedelta64():
            return str(value)
        case np.generic():
            return _plain(value.item())
        case np.ndarray():
            return _plain(value[()]) if value.ndim == 0 else [_plain(item) for item in value]
        case list() | tuple():
            return [_plain(item) for item in value]
        case Mapping():
            return {str(name): _plain(item) for name, item in value.items()}
        case bytes():
            return value.decode(errors="replace")
        case int():
            return value if -(2**63) <= value < 2**64 else str(value)
        case None | float() | str():
            return value
        case _:
            return str(value)


def _attribute(value: Any) -> _flat.Item | list[_flat.Item]:
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, list):
        kinds = set(map(type, value))
        if kinds == {int, float} and all(float(item) == item for item in value if isinstance(item, int)):
            return [float(item) for item in value]
        if len(kinds) <= 1 and kinds <= {int, float, bool, str}:
            return value
    return json.dumps(value)


def _attributes(attributes: Mapping[Any, object]) -> _flat.Attributes:
    return {str(name): _attribute(_plain(value)) for name, value in attributes.items() if value is not None}


def _arrow(values: Any, missing: Any) -> pa.Array:
    kind = values.dtype.kind
    if kind == "O" and any(isinstance(item, datetime) for item in values):  # Times with a zone.
        return pa.array(values.tolist(), pa.timestamp("us"), from_pandas=True)
    if kind in "OSUT":
        texts = [_plain(item) if isinstance(item, bytes) else item for item in values.tolist()]
        return pa.array(texts, pa.utf8(), from_pandas=True)
    if kind == "m" and np.datetime_data(values.dtype)[0] != "ns":
        values = values.astype("timedelta64[us]")
    elif values.dtype == np.float16:
        values = values.astype(np.float32)
    return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False), mask=missing, from_pandas=True)


def _holds_cftime(variable: xr.Variable) -> bool:
    if variable.dtype != object:
        return False
    return isinstance(next((item for item in variable.values.flat if pd.notna(item)), None), cftime.datetime)


def _from_cftime(name: str, variable: xr.Variable, gaps: Any) -> xr.Variable:
    """As in a file, real calendars become timestamps, and the others numbers with their units."""
    absent = np.asarray(pd.isna(variable.values))
    missing = absent if gaps is None else absent | gaps
    first = variable.values[~(absent if missing.all() else missing)][0]
    filled = variable.copy(data=np.where(missing, first, variable.values))
    if first.calendar not in REAL_CALENDARS:
        numbers: xr.Variable = xr.coders.CFDatetimeCoder().encode(filled)
        return numbers.copy(data=np.where(missing, np.nan, numbers.values)) if missing.any() else numbers
    times = np.asarray(cftime.date2num(filled.values, "microseconds since 1970-01-01")).astype("datetime64[us]")
    if first.calendar != "proleptic_gregorian" and not missing.all() and times.min() < GREGORIAN_START:
        warn(f"{name} has Julian dates, before 1582-10-15; timestamps are Gregorian, and show them some days off")
    return xr.Variable(variable.dims, np.where(missing, np.datetime64("NaT", "us"), times), variable.attrs)


def _variables(name: str, variable: xr.Variable) -> Iterator[tuple[str, _flat.Variable]]:
    if variable.dtype.kind == "c":
        yield from _variables(f"{name}/r", variable.real)
        yield from _variables(f"{name}/i", variable.imag)
        return
    gaps = _stored_units.unmasked_gaps(variable)
    if _holds_cftime(variable):
        variable, gaps = _from_cftime(name, variable, gaps), None
    dims = tuple(map(str, variable.dims))
    if len(set(dims)) < len(dims):
        raise ValueError("it has one dimension twice")
    values = _arrow(variable.values.ravel(), None if gaps is None else gaps.ravel())
    if isinstance(values, pa.ChunkedArray) or len(values) >= 2**31:
        raise ValueError("it is too large for one row")
    if values.type not in _flat.TYPES:
        raise ValueError(f"the type {variable.dtype} is not supported")
    yield name, _flat.Variable(dims, variable.shape, _attributes(_stored_units.attributes(variable)), values)


def from_xarray(dataset: xr.Dataset) -> _flat.Dataset:
    if not isinstance(dataset, xr.Dataset):
        raise NdkeepError(explained(f"{type(dataset).__name__} is not an xarray.Dataset", "use its to_dataset()"))
    # Which variables are coordinates goes into attributes, as in a NetCDF file.
    encoded: tuple[dict[Hashable, xr.Variable], dict[Hashable, object]]
    encoded = xr.conventions.encode_dataset_coordinates(dataset)
    variables: dict[str, _flat.Variable] = {}
    for name, variable in encoded[0].items():
        try:
            for stored_name, stored in _variables(str(name), variable):
                if variables.setdefault(stored_name, stored) is not stored:
                    raise ValueError(f"two variables would be called {stored_name}")
        except (ValueError, TypeError, pa.ArrowException) as error:
            hint = "convert it to numbers, text or times, or drop it"
            raise NdkeepError(explained(f"{name} cannot be stored: {error}", hint)) from error
    return _flat.Dataset(_attributes(encoded[1]), variables)
