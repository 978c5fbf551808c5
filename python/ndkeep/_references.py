"""The attributes in which CF names other variables."""

import posixpath
from collections.abc import Container, Iterable, Mapping

from . import _flat


def words(value: object) -> list[str]:
    """The names in an attribute such as `coordinates`, which may be a list, or no text at all."""
    items = value if isinstance(value, list) else [value]
    return [word for item in items if isinstance(item, str) for word in item.split()]


def resolve(owner: str, reference: str, known: Container[str]) -> str | None:
    """The variable that `owner` means. A bare name is looked for in its group, and then in the groups above."""
    groups = [posixpath.dirname(owner)]
    while groups[-1].strip("/") and "/" not in reference:
        groups.append(posixpath.dirname(groups[-1]))
    paths = (posixpath.normpath(posixpath.join("/", group, reference)).lstrip("/") for group in groups)
    return next((path for path in paths if path in known), None)


def named(owner: str, attributes: Mapping[str, object], keys: Iterable[str], known: Container[str]) -> list[str]:
    """The variables that these attributes of `owner` name."""
    found = (resolve(owner, word, known) for key in keys for word in words(attributes.get(key)))
    return [name for name in found if name is not None]


def coordinates(dataset: _flat.Dataset, known: Container[str]) -> set[str]:
    """Those of `known` that the dataset's dimensions and attributes call coordinates."""
    names = set(named("", dataset.attrs, ["coordinates"], known))
    for name, variable in dataset.variables.items():
        names.update(dimension for dimension in variable.dims if dimension in known)
        names.update(named(name, variable.attrs, ["coordinates"], known))
    return names
