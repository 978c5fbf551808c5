"""The values of a query's `$name`, as the executable reads them. They never become part of the query's text."""

import datetime
import math
import numbers
import os
from collections.abc import Collection, Mapping
from decimal import Decimal

import numpy as np

from ._errors import UsageError, explained


def encode(parameters: Mapping[str, object]) -> dict[str, object]:
    return {name.removeprefix("$"): _value_or_list(name, value) for name, value in parameters.items()}


def _value_or_list(name: str, value: object) -> object:
    is_single = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    if isinstance(value, Collection) and not is_single:
        return {"list": [_value(name, item) for item in value]}
    return _value(name, value)


def _plain(value: object) -> object:
    """Python's own value for one of NumPy or xarray."""
    if getattr(value, "ndim", None) != 0:
        return value
    scalar = np.asarray(value)
    if scalar.dtype.kind in "mM":
        return scalar.astype(f"{scalar.dtype.kind}8[us]").item()
    return scalar.item()


def _value(name: str, value: object) -> object:
    match value := _plain(value):
        case None:
            return "null"
        # Only NaN and NaT differ from themselves.
        case float() | Decimal() | datetime.date() if value != value:
            return "null"
        case bool():
            return {"flag": value}
        case numbers.Integral():
            return {"number": int(value)}
        case numbers.Real() | Decimal():
            number = float(value)
            return {"infinity": {"is_negative": number < 0}} if math.isinf(number) else {"number": number}
        case str():
            return {"text": value}
        case bytes():
            return {"text": value.decode(errors="replace")}
        case os.PathLike():
            return {"text": os.fsdecode(value)}
        case datetime.date():
            return {"time": value.isoformat()}
        case datetime.timedelta():
            return {"microseconds": value // datetime.timedelta(microseconds=1)}
    hint = "give a number, a text, a time, a duration, None, or a list of those"
    raise UsageError(explained(f"the parameter ${name} is a {type(value).__name__}", hint))
