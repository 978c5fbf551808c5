"""Times that the table keeps as numbers, because no timestamp covers their calendar."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from . import _references
from ._errors import NdkeepError, explained

REAL_CALENDARS = {"standard", "gregorian", "proleptic_gregorian"}
# cftime reads the start of any other date and ignores the rest: to it, 15-01-2000 is in the year 15.
PLAIN_UNITS = re.compile(
    r" *\w+ +since +[-+]?\d+(-\d\d?){0,2}(?![-\d])([ T]+[\d:.]+)? *(Z|UTC|GMT)?( *[-+][\d:]+| +[\d:]+)? *", re.I
)


def has_time_units(variable: xr.Variable) -> bool:
    return "since" in str(variable.attrs.get("units"))


def _to_cftime(variable: xr.Variable) -> xr.Variable | None:
    """`None` for what cftime cannot read. What still has units in a real calendar was left as numbers on purpose."""
    calendar = str(variable.attrs.get("calendar", "standard")).lower()
    if calendar in REAL_CALENDARS or variable.dtype.kind not in "iuf":
        return None
    if not PLAIN_UNITS.fullmatch(str(variable.attrs.get("units"))):
        return None
    # xarray would give a missing time the reference date.
    missing = ~np.isfinite(variable.values)
    try:
        filled = variable.copy(data=np.where(missing, 0, variable.values))
        times: xr.Variable = xr.coders.CFDatetimeCoder(use_cftime=True).decode(filled).load()
    except (ValueError, OverflowError, TypeError):
        return None
    return times.copy(data=np.where(missing, np.nan, times.values)) if missing.any() else times


@functools.lru_cache(maxsize=1024)
def can_decode(units: str | None, calendar: str | None) -> bool:
    attrs = {"units": units, "calendar": calendar}
    return calendar is not None and _to_cftime(xr.Variable("time", [0], attrs)) is not None


def decode_numbers(numbers: Any, units: str, calendar: str) -> Any:
    """For what `can_decode` has passed."""
    flat = xr.Variable("time", numbers.ravel(), {"units": units, "calendar": calendar})
    if (times := _to_cftime(flat)) is None:
        raise NdkeepError(explained(f"some {units} are too far off for cftime", "read them with `Table.sql`"))
    return times.values.reshape(numbers.shape)


def decode(variables: Mapping[str, xr.Variable]) -> dict[str, xr.Variable]:
    """The variables that become cftime objects. Bounds follow their coordinate."""
    decoded = {name: times for name, variable in variables.items() if (times := _to_cftime(variable)) is not None}
    for name in list(decoded):
        shared = {key: variables[name].attrs[key] for key in ["units", "calendar"]}
        for other in _references.named(name, variables[name].attrs, ["bounds", "climatology"], variables):
            bounds = xr.Variable(variables[other].dims, variables[other].data, shared | variables[other].attrs)
            if (times := _to_cftime(bounds)) is not None:
                decoded[other] = times
    return decoded
