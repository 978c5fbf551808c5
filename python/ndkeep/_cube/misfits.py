"""The errors for datasets that do not make a cube. Each names two of them, and a filter that tells them apart."""

import re

from .._errors import NdkeepError, explained
from .._filters import field, text
from .outline import Outline, Variable


def with_attribute(variable: Variable, attribute: str, value: str) -> str:
    """Also keeps the datasets that lack the variable."""
    condition = f"{field(variable.name)}.attrs.{attribute} = {text(value)}"
    return condition if variable.has.all() else f"{field(variable.name)} IS NULL OR {condition}"


def without(outline: Outline, dataset: int) -> str | None:
    name = outline.names[dataset]
    if name is not None and outline.names.count(name) == 1:
        return f"__global_attrs__.source_file <> {text(name)}"
    return None if name is None else f"__stats__source.key <> {text(outline.labels[dataset])}"


def misfit(outline: Outline, what: str, datasets: tuple[int, int], filter: str | None, *others: str) -> NdkeepError:
    """`what` has {0} and {1} for the datasets. Without a `filter`, the second is left out by name."""
    labels = [outline.labels[dataset] for dataset in datasets]
    filter = filter or without(outline, datasets[1])
    remedies = [*others, f"choose datasets with filter={filter!r}" if filter else "choose datasets with `filter`"]
    message = re.sub(r"\{([01])\}", lambda match: labels[int(match[1])], what)
    return NdkeepError(explained(message, ", or ".join(remedies)))
