"""What xarray leaves undecoded in a variable from a file, and a recipe would not."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from ._encoding import IN_STORED_UNITS
from ._to_xarray import DURATION_UNITS

DECODING = ["scale_factor", "add_offset", "_Unsigned", "units", "calendar"]
DEFAULT_FILLS = {
    "i2": -32767,
    "i4": -2147483647,
    "i8": -9223372036854775806,
    "u2": 65535,
    "u4": 4294967295,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}


def attributes(variable: xr.Variable) -> dict[Any, Any]:
    """Without those that are in other units than the values."""
    encoding = variable.encoding
    is_packed = encoding.get("scale_factor", 1) != 1 or encoding.get("add_offset", 0) != 0
    if variable.dtype.kind != "M" and not is_packed and "_Unsigned" not in encoding:
        return variable.attrs
    stale = set(IN_STORED_UNITS)
    # CF has this one in unpacked units.
    if variable.dtype.kind == "f" and np.asarray(variable.attrs.get("actual_range", 0)).dtype.kind == "f":
        stale.remove("actual_range")
    return {name: value for name, value in variable.attrs.items() if name not in stale}


def _unmasked_fills(variable: xr.Variable, stored: np.dtype[Any]) -> list[Any]:
    """The stored values that mean a gap, and that xarray does not mask. `cf/fills.rs` has the same rules."""
    encoding, fills = variable.encoding, []
    default = DEFAULT_FILLS.get(stored.str[1:])
    has_own = stored.kind != "f" and "_FillValue" in encoding | variable.attrs
    if default is not None and not has_own and not np.isin(default, variable.attrs.get("flag_values", [])):
        fills.append(default)
    missing = np.ravel(encoding.get("missing_value", []))
    if stored == np.float64 and missing.dtype == np.float32:
        fills += [float(str(each)) for each in missing]
    if stored == np.int64 and str(variable.attrs.get("units")) in DURATION_UNITS:
        fills.append(np.iinfo(np.int64).min)
    return fills


def unmasked_gaps(variable: xr.Variable) -> Any:
    """Where a variable from a NetCDF file has a fill that xarray has left as a value. `None` if it can have none."""
    encoding = variable.encoding
    # Only xarray's NetCDF backends note the source. In other arrays, 65535 is a number like any other.
    if "source" not in encoding or (stored := np.dtype(encoding.get("dtype", variable.dtype))).kind not in "iuf":
        return None
    fills = np.array(_unmasked_fills(variable, stored), stored)
    if not fills.size:
        return None
    raw = xr.Variable("fill", fills, {key: encoding[key] for key in DECODING if key in encoding})
    options: dict[str, Any] = {"decode_timedelta": variable.dtype.kind == "m"}
    options["decode_times"] = xr.coders.CFDatetimeCoder(use_cftime=True) if variable.dtype == object else True
    try:
        with warnings.catch_warnings(action="ignore"):
            decoded = xr.conventions.decode_cf_variable("", raw, **options).values
        return np.isin(variable.values, decoded)
    except (ValueError, OverflowError, TypeError):  # No time of this type is that far off.
        return None
