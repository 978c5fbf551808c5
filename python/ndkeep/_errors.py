"""What the package raises and warns with."""

import inspect
import itertools
import traceback
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._report import Report


class NdkeepError(Exception):
    """The base of every error that ndkeep raises."""


class UsageError(NdkeepError):
    """The recipe or an argument is wrong, and nothing was touched."""


class RunError(NdkeepError):
    """A run stopped, or more files failed than it allows. `report` has the details."""

    def __init__(self, message: str, report: "Report | None" = None) -> None:
        super().__init__(message)
        self.report = report


class NdkeepWarning(UserWarning):
    """A query gives a result that may not be what was meant."""


LanceNdError = NdkeepError


def explained(message: str, hint: str | None, excerpt: str | None = None) -> str:
    return "\n".join(line for line in [printable(message), excerpt, hint and f"hint: {printable(hint)}"] if line)


def warn(message: str) -> None:
    """Warns at the line that has called into this package."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    own = itertools.takewhile(lambda frame: frame.f_globals.get("__package__") == __package__, frames)
    warnings.warn(printable(message), NdkeepWarning, stacklevel=len(list(own)) + 1)


def printable(text: str) -> str:
    """Spells out control characters, so that a file's name cannot move a terminal's cursor."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
