"""The xarray engine `ndkeep`. xarray imports this module whenever it opens anything, so it loads little."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import xarray as xr
from xarray.backends import BackendEntrypoint

from .._errors import UsageError, explained
from .._process import Place

Overlap = Literal["error", "first", "last", "keep"]


class Backend(BackendEntrypoint):
    description = "Opens the datasets of an ndkeep table as one cube"

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        is_path = isinstance(filename_or_obj, str | os.PathLike)
        return is_path and str(filename_or_obj).rstrip("/").lower().endswith(".lance")

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        concat_dim: str | None = None,
        project: Sequence[str] | None = None,
        filter: str | None = None,
        prune: str | None = None,
        overlap: Overlap | None = None,
        version: int | str | None = None,
        storage_options: Mapping[str, object] | None = None,
    ) -> xr.Dataset:
        from .assembly import assemble
        from .outline import Outline

        if not isinstance(concat_dim, str) or not concat_dim:
            raise UsageError(explained("a cube needs one dimension to join along", 'pass concat_dim="time" or another'))
        if overlap not in (None, "error", "first", "last", "keep"):
            raise UsageError(explained(f"overlap={overlap!r} is unknown", 'use "first", "last" or "keep"'))
        dropped = _names(drop_variables) or []
        # Its coordinate gives the order, even where the result is not to have it.
        unread = [name for name in dropped if name != concat_dim]
        query = {"project": _names(project), "filter": filter, "prune": prune, "along": concat_dim, "drop": unread}
        outline = Outline.read(Place.of(filename_or_obj, storage_options), version, query)
        cube = assemble(outline, concat_dim, overlap or "error").drop_vars(dropped, errors="ignore")
        cube.set_close(outline.version.close)
        return cube


def _names(names: str | Iterable[str] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)
