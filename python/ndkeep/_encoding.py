"""Gives variables the `.encoding` that xarray would have found in their file. `docs/table.md` has the record."""

import functools
import json
import warnings
import zlib
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

Entry = Mapping[str, Any]  # One variable of a record's structure.

IN_STORED_UNITS = {"valid_range", "valid_min", "valid_max", "actual_range", "flag_values", "flag_masks"}
_TEXT_TYPES = {"char", "bytes", "utf8"}
_MIXED_CALENDAR = {"standard", "gregorian"}
_NANOSECONDS = {"days": 86_400 * 10**9, "hours": 3_600 * 10**9, "minutes": 60 * 10**9, "seconds": 10**9}
_NANOSECONDS |= {"milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}


@functools.lru_cache(maxsize=16)
def _inflate(structure: bytes) -> Any:
    return json.loads(zlib.decompress(structure))


def restore_row(dataset: xr.Dataset, structure: bytes) -> xr.Dataset:
    """Changes and returns the dataset. A row without a record has an empty `structure`."""
    if structure:
        parsed = _inflate(structure)
        restore(dataset.variables, {entry["name"]: entry for entry in parsed["variables"]})
        unlimited = {dimension["name"] for dimension in parsed["dimensions"] if dimension["is_unlimited"]}
        dataset.encoding["unlimited_dims"] = unlimited & set(dataset.dims)
    return dataset


def restore(variables: Mapping[Hashable, xr.Variable], entries: Mapping[str, Entry]) -> None:
    """Changes the variables, so that saving one neither fails nor alters a value."""
    spellings = _spellings(entries)
    for name, entry in entries.items():
        variable, codec = variables.get(name), entry["codec"] or {}
        if variable is None or variable.dtype == bool:  # xarray has its own encoding for flags.
            continue
        if "numbers" in codec:
            _restore_numbers(variable, entry, spellings)
        elif entry["type"] == "char":
            _restore_characters(variable, entry)


def _used_up(entry: Entry) -> dict[str, Any]:
    """The attributes that decoding has removed or changed, as they were stored."""
    return {name: _value(kind, items) for name, kind, items in entry["attributes"] if items is not None}


def _value(kind: str, items: list[str]) -> Any:
    if kind in _TEXT_TYPES:
        return " ".join(items)
    numbers = np.array([float(item) if kind.startswith("float") else int(item) for item in items], kind)
    return numbers[0] if len(numbers) == 1 else numbers


def _restore_numbers(variable: xr.Variable, entry: Entry, spellings: Mapping[Any, dict[str, str]]) -> None:
    codec, stored, used_up = entry["codec"]["numbers"], np.dtype(entry["type"]), _used_up(entry)
    encoding: dict[str, Any] = {"dtype": stored} | _fills(used_up, stored)
    has_fill = bool({"_FillValue", "missing_value"} & {*encoding, *variable.attrs})
    if stored.kind != "f" and not has_fill and _may_have_gaps(variable):
        # NetCDF's default fill is no value, unless a flag has it. Bytes have none.
        if stored.itemsize == 1 or "flag_values" in variable.attrs:
            return
        encoding["_FillValue"], has_fill = np.array(codec["gap"], f"u{stored.itemsize}").view(stored)[()], True
    if codec.get("is_reinterpreted"):
        if not has_fill:  # xarray would save the bits without the attribute.
            return
        encoding["_Unsigned"] = "true" if stored.kind == "i" else "false"
    if packing := codec.get("packing"):
        for name, number in {"scale_factor": packing["scale"], "add_offset": packing["offset"]}.items():
            if name in used_up:
                encoding[name] = used_up[name] if isinstance(used_up[name], np.floating) else np.float64(number)
    if epoch := codec.get("epoch"):
        own = _spelling(used_up, **epoch) or spellings.get((epoch["step"], epoch["origin"]))
        # In the mixed calendar, xarray fails to save times of which all are missing.
        if own is None or (own.get("calendar", "").lower() in _MIXED_CALENDAR and _may_be_all_gaps(variable, has_fill)):
            own = _plain_spelling(**epoch)
        if own is None:
            return
        encoding |= own
    elif packing or "_Unsigned" in encoding:
        # A reader holds these against the stored values, which saving now gives again.
        variable.attrs |= {name: value for name, value in used_up.items() if name in IN_STORED_UNITS}
    variable.encoding |= encoding


def _fills(used_up: Mapping[str, Any], stored: np.dtype[Any]) -> dict[str, Any]:
    """xarray can save one fill, under either name or both."""
    fills: dict[str, Any] = {}
    for name in ["_FillValue", "missing_value"]:
        value = used_up.get(name)
        if not isinstance(value, np.number):
            continue
        with np.errstate(all="ignore"):
            fill = value.astype(stored)
        is_usable = stored.kind == "f" or fill == value
        if is_usable and all(np.array_equal(fill, other, equal_nan=True) for other in fills.values()):
            fills[name] = fill
    return fills


def _may_have_gaps(variable: xr.Variable) -> bool:
    return variable.dtype.kind not in "iu" and (not variable._in_memory or bool(np.any(pd.isna(variable.values))))


def _may_be_all_gaps(variable: xr.Variable, has_fill: bool) -> bool:
    return bool(np.all(pd.isna(variable.values))) if variable._in_memory else has_fill


def _restore_characters(variable: xr.Variable, entry: Entry) -> None:
    if str(variable.encoding.get("_Encoding", "utf-8")).lower() != "utf-8":
        return  # It may not hold what was decoded.
    variable.encoding["dtype"] = np.dtype("S1")
    # xarray sizes the dimension by the longest text, and complains if that is not the size that went with the name.
    if "characters" in entry and variable.dtype.kind == "U" and variable.size:
        dimension, width = entry["characters"]
        if np.char.str_len(np.char.encode(variable.values)).max() == width:
            variable.encoding |= {"char_dim_name": dimension, "original_shape": (*variable.shape, width)}


def _spellings(entries: Mapping[str, Entry]) -> dict[tuple[int, int], dict[str, str]]:
    """The units and calendar that the file has for each epoch. Bounds have none of their own."""
    spellings = {}
    for entry in entries.values():
        epoch = (entry["codec"] or {}).get("numbers", {}).get("epoch")
        if epoch and (spelling := _spelling(_used_up(entry), **epoch)):
            spellings[epoch["step"], epoch["origin"]] = spelling
    return spellings


def _spelling(used_up: Mapping[str, Any], step: int, origin: int) -> dict[str, str] | None:
    spelling = {name: str(used_up[name]) for name in ["units", "calendar"] if name in used_up}
    is_understood = "units" in spelling and _reading(spelling["units"], spelling.get("calendar")) == (step, origin)
    return spelling if is_understood else None


@functools.lru_cache(maxsize=256)
def _reading(units: str, calendar: str | None) -> tuple[int, int] | None:
    """The step and the origin that xarray takes these for. It knows fewer spellings, and misreads some."""
    attrs = {"units": units} | ({"calendar": calendar} if calendar else {})
    try:
        with warnings.catch_warnings(action="ignore"):
            times = xr.coders.CFDatetimeCoder(time_unit="us").decode(xr.Variable("time", [0, 1], attrs)).values
    except (ValueError, OverflowError, TypeError):
        return None
    if times.dtype == object:  # The origin is a Julian date.
        epoch = times[0].replace(year=1970, month=1, day=1, hour=0, minute=0, second=0, microsecond=0)
        times = np.array([time - epoch for time in times], "timedelta64[us]")
    tick = 1 if np.datetime_data(times.dtype)[0] == "ns" else 1000
    origin, next_step = (tick * int(time) for time in times.view(np.int64))
    return next_step - origin, origin


def _plain_spelling(step: int, origin: int) -> dict[str, str] | None:
    unit = next((unit for unit, length in _NANOSECONDS.items() if length == step), None)
    if unit is None or origin % 1000 or abs(origin) >= 1000 << 63:
        return None
    start = np.datetime_as_string(np.datetime64(origin // 1000, "us"), unit="auto")
    return _spelling({"units": f"{unit} since {start}", "calendar": "proleptic_gregorian"}, step, origin)
