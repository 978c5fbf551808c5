"""Whether a variable is the same thing in all datasets, and which type holds all its values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from .. import _flat, _model_times, _references
from .._errors import warn
from .._to_xarray import warn_of_rounding
from . import misfits
from .outline import Kind, Outline, Variable

BOUNDS = ["bounds", "climatology"]
_DECODING = ["scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"]
_DOUBTFUL: dict[str, Callable[[Kind], object]] = {
    "units": lambda kind: bool(kind.attributes.get("units")),
    "flag_meanings": lambda kind: kind.attributes.get("flag_meanings", "").split() or None,
}
_SYNONYMS = {"365_day": "noleap", "366_day": "all_leap"} | dict.fromkeys(_model_times.REAL_CALENDARS, "standard")


def _nature(kind: Kind) -> str:
    stored = _flat.TYPES[kind.code]
    if pa.types.is_timestamp(stored) or _is_model_time(kind):
        return f"times in the {_calendar(kind)} calendar"
    return "text" if pa.types.is_string(stored) else "durations" if pa.types.is_duration(stored) else "numbers"


def _calendar(kind: Kind) -> str:
    calendar = kind.attributes.get("calendar", "standard").lower()
    return _SYNONYMS.get(calendar, calendar)


def _calendar_of_numbers(kind: Kind) -> str | None:
    return _calendar(kind) if "since" in kind.attributes.get("units", "") else None


def _unapplied(kind: Kind) -> str:
    """The attributes that a reader would need to decode the values."""
    found = [f"{name} = {kind.attributes[name]}" for name in _DECODING if name in kind.attributes]
    return ", ".join(found) or "no packing or fill"


def _is_model_time(kind: Kind) -> bool:
    is_number = pa.types.is_integer(stored := _flat.TYPES[kind.code]) or pa.types.is_floating(stored)
    return is_number and _model_times.can_decode(kind.attributes.get("units"), kind.attributes.get("calendar"))


def inherit_time_units(outline: Outline) -> None:
    """Gives the bounds of model times their coordinate's units, which may differ from dataset to dataset."""
    for owner in [each for each in outline.variables.values() if any(map(_is_model_time, each.kinds))]:
        for name in references(outline, owner, BOUNDS):
            bounds = outline.variables[name]
            pairs = np.column_stack([bounds.kind_of_dataset, owner.kind_of_dataset])[bounds.has]
            pairs, firsts, positions = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
            kinds = []
            for (own, theirs), first in zip(pairs, np.flatnonzero(bounds.has)[firsts], strict=True):
                shared = owner.kinds[theirs].attributes if theirs >= 0 else {}
                inherited = {key: shared[key] for key in ["units", "calendar"] if key in shared}
                kind = bounds.kinds[own]
                kinds.append(Kind(kind.dimensions, kind.code, {**inherited, **kind.attributes}, int(first)))
            bounds.kinds, bounds.kind_of_dataset[bounds.has] = kinds, positions.ravel()


def references(outline: Outline, owner: Variable, keys: Sequence[str]) -> set[str]:
    """The variables that these attributes name in any dataset."""
    named = (_references.named(owner.name, kind.attributes, keys, outline.variables) for kind in owner.kinds)
    return {name for names in named for name in names}


def _two_that_differ(variable: Variable, aspect: Callable[[Kind], object]) -> tuple[Kind, Kind] | None:
    """An aspect of `None` differs from no other."""
    known = sorted((kind for kind in variable.kinds if aspect(kind) is not None), key=lambda kind: kind.dataset)
    return next(((known[0], kind) for kind in known if aspect(kind) != aspect(known[0])), None)


def check_all(outline: Outline, along: str) -> None:
    """Raises unless each variable means the same in all datasets."""
    # Bounds come last, because a filter can only name the calendar that they inherit by its owner.
    bounds = {name for owner in outline.variables.values() for name in references(outline, owner, BOUNDS)}
    for variable in sorted(outline.variables.values(), key=lambda variable: variable.name in bounds):
        _check(outline, variable, along)


def _check(outline: Outline, variable: Variable, along: str) -> None:
    name = variable.name

    def refuse(pair: tuple[Kind, Kind], verb: str, aspect: Callable[[Kind], object], filter: str | None) -> Exception:
        what = f"{name} {verb} {aspect(pair[0])} in {{0}}, and {aspect(pair[1])} in {{1}}"
        others = [] if name == along else [f"leave it out with drop_variables={name!r}"]
        return misfits.misfit(outline, what, (pair[0].dataset, pair[1].dataset), filter, *others)

    def by_calendar(pair: tuple[Kind, Kind]) -> str | None:
        # Timestamps are in a sibling column, which a filter does not see.
        if all("calendar" in kind.attributes for kind in pair):
            return misfits.with_attribute(variable, "calendar", pair[0].attributes["calendar"])
        return None

    if pair := _two_that_differ(variable, _nature):
        raise refuse(pair, "holds", _nature, by_calendar(pair))
    if pair := _two_that_differ(variable, lambda kind: frozenset(kind.dimensions) - {along}):
        raise refuse(pair, "has the dimensions", lambda kind: f"({', '.join(kind.dimensions)})", None)
    # Model times are decoded, each with its own units.
    if not has_model_times(variable):
        if pair := _two_that_differ(variable, lambda kind: kind.attributes.get("units") or None):
            filter = misfits.with_attribute(variable, "units", pair[0].attributes["units"])
            raise refuse(pair, "has the units", lambda kind: repr(kind.attributes["units"]), filter)
        if pair := _two_that_differ(variable, _calendar_of_numbers):
            raise refuse(pair, "has the calendar", _calendar, by_calendar(pair))
    if pair := _two_that_differ(variable, _unapplied):
        raise refuse(pair, "is not decoded. It has", _unapplied, None)
    # These are too often only spelled differently to be an error.
    for attribute, aspect in _DOUBTFUL.items():
        if pair := _two_that_differ(variable, aspect):
            one, other = (outline.labels[kind.dataset] for kind in pair)
            warn(f"{one} and {other} do not give {name} the same {attribute}, so check that its values can be mixed")


def has_model_times(variable: Variable) -> bool:
    return all(map(_is_model_time, variable.kinds))


def value_type(variable: Variable, *, has_gaps: bool) -> pa.DataType:
    """The type in which it is read. `has_gaps` is for the places at which no dataset gives a value."""
    types = [_flat.TYPES[kind.code] for kind in variable.kinds]
    if pa.types.is_string(types[0]):
        return pa.utf8()
    if pa.types.is_temporal(types[0]):
        unit = "us" if variable.has_far_values else "ns"
        return pa.timestamp(unit) if pa.types.is_timestamp(types[0]) else pa.duration(unit)
    common: np.dtype[Any] = np.result_type(*(each.to_pandas_dtype() for each in types))
    if common.kind != "f" and (has_gaps or variable.has_missing_integers):
        common = np.dtype(np.float32 if common.itemsize <= 2 else np.float64)
    if common.kind == "f" and variable.has_far_values:
        warn_of_rounding(variable.name)
    return pa.from_numpy_dtype(common)
