"""An xarray dataset as a row."""

import json
from collections.abc import Hashable, Iterator, Mapping
from datetime import datetime
from typing import Any

import cftime
import numpy as np
import pyarrow as pa
import xarray as xr

from . import _flat
from ._errors import NdkeepError, explained
from ._to_xarray import REAL_CALENDARS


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


def _arrow(values: Any) -> pa.Array:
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
    return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False), from_pandas=True)


def _from_cftime(variable: xr.Variable) -> xr.Variable:
    """As in a file, real calendars become timestamps, and the others numbers with their units."""
    if variable.values.flat[0].calendar not in REAL_CALENDARS:
        return xr.coders.CFDatetimeCoder().encode(variable)
    ticks = cftime.date2num(variable.values, "microseconds since 1970-01-01")
    return xr.Variable(variable.dims, np.asarray(ticks).astype("datetime64[us]"), variable.attrs)


def _variables(name: str, variable: xr.Variable) -> Iterator[tuple[str, _flat.Variable]]:
    if variable.dtype.kind == "c":
        yield from _variables(f"{name}/r", variable.real)
        yield from _variables(f"{name}/i", variable.imag)
        return
    if variable.dtype == object and variable.size and isinstance(variable.values.flat[0], cftime.datetime):
        variable = _from_cftime(variable)
    dims = tuple(map(str, variable.dims))
    if len(set(dims)) < len(dims):
        raise ValueError("it has one dimension twice")
    values = _arrow(variable.values.ravel())
    if isinstance(values, pa.ChunkedArray) or len(values) >= 2**31:
        raise ValueError("it is too large for one row")
    if values.type not in _flat.TYPES:
        raise ValueError(f"the type {variable.dtype} is not supported")
    yield name, _flat.Variable(dims, variable.shape, _attributes(variable.attrs), values)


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
