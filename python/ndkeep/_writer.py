"""Writes xarray datasets to a table, in one commit."""

import contextlib
import json
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Self

from . import _flat
from ._errors import NdkeepError, UsageError, explained
from ._process import Place, StrPath, flags

if TYPE_CHECKING:
    import xarray as xr


class Writer:
    """Comes from `create` or `append`. A `with` block commits at its end, unless it raises."""

    def __init__(self, place: Place, arguments: list[str]) -> None:
        self._process = place.start("__write", arguments)
        self._uri, self._written = place.uri, 0
        self._version: int | None = None
        self._was_aborted = False
        self._exchange(None)

    def write(self, dataset: "xr.Dataset") -> None:
        """Raises for a dataset that does not fit the table. The writer stays usable."""
        from ._from_xarray import from_xarray

        if failure := self._exchange(_flat.DATASET, _flat.encode(from_xarray(dataset)))["failure"]:
            raise NdkeepError(explained(failure["message"], "convert, rename or drop what does not fit"))
        self._written += 1

    def finish(self) -> int:
        """Commits what was written, and returns the table's version."""
        if self._version is None:
            self._version = int(self._exchange(_flat.COMMIT)["version"])
            with self._process:
                self._process.finish()
        return self._version

    def abort(self) -> None:
        """Drops what was written. After `finish`, it does nothing."""
        self._was_aborted = True
        if self._process.close.alive:
            with self._process, contextlib.suppress(NdkeepError):
                self._exchange(_flat.ABORT)

    def _exchange(self, tag: int | None, payload: bytes | bytearray = b"") -> dict[str, Any]:
        process = self._process
        if not process.close.alive:
            raise UsageError(explained("the writer has ended", "open another with `create` or `append`"))
        try:
            if tag is not None:
                with contextlib.suppress(BrokenPipeError):  # The exit code tells why.
                    process.input.writelines([_flat.FRAME_HEAD.pack(tag, len(payload)), payload])
                    process.input.flush()
            if not (answer := process.output.readline()):
                process.finish()
                raise NdkeepError("the writer has ended")
            return dict(json.loads(answer))
        except BaseException:
            # Half an exchange cannot be resumed.
            process.close()
            raise

    def __repr__(self) -> str:
        state = "not committed yet" if self._process.close.alive else "dropped"
        state = state if self._version is None else f"committed as version {self._version}"
        return f"<ndkeep.Writer {self._uri!r}, {self._written} datasets, {state}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and not self._was_aborted:
            self.finish()
        else:
            self.abort()


def create(
    uri: StrPath,
    mode: Literal["create", "overwrite"] = "create",
    *,
    stats: bool = True,
    column_defaults: Mapping[str, str] | None = None,
    layout: Literal["rows", "tiles"] = "rows",
    tile_shape: Mapping[str, int] | None = None,
    tile_threshold: int | None = None,
    storage_options: Mapping[str, object] | None = None,
) -> Writer:
    """A writer for a new table. `column_defaults` takes `compression`: zstd, lz4 or none.

    `layout`, `tile_shape` and `tile_threshold` are those of a recipe's `table`.
    """
    if mode not in ("create", "overwrite"):
        raise UsageError(explained(f"the mode {mode!r} is unknown", 'use "create", "overwrite", or `append`'))
    defaults = dict(column_defaults or {})
    compression = defaults.pop("compression", None)
    if defaults:
        raise UsageError(explained(f"column_defaults has no {next(iter(defaults))!r}", 'it takes "compression"'))
    if layout not in ("rows", "tiles"):
        raise UsageError(explained(f"the layout {layout!r} is unknown", 'use "rows" or "tiles"'))
    if layout == "rows" and (tile_shape or tile_threshold):
        raise UsageError(explained("tile_shape and tile_threshold are for a table of tiles", 'pass layout="tiles"'))
    arguments = flags(mode=mode, no_stats=not stats, compression=compression, layout=layout)
    return Writer(Place.of(uri, storage_options), arguments + _tiling_flags(tile_shape, tile_threshold))


def append(
    uri: StrPath,
    *,
    tile_shape: Mapping[str, int] | None = None,
    tile_threshold: int | None = None,
    storage_options: Mapping[str, object] | None = None,
) -> Writer:
    """A writer that adds to a table, in its layout. It adds whatever it is given: only recipes know keys."""
    return Writer(Place.of(uri, storage_options), flags(mode="append") + _tiling_flags(tile_shape, tile_threshold))


def _tiling_flags(shape: Mapping[str, int] | None, threshold: int | None) -> list[str]:
    if not isinstance(shape, Mapping | None):
        raise UsageError(
            explained("tile_shape goes by the names of dimensions", 'write it like {"lat": 90, "lon": 90}')
        )
    for number in [*(shape or {}).values(), 1 if threshold is None else threshold]:
        if not isinstance(number, Integral) or int(number) < 1:
            raise UsageError(explained(f"{number!r} is no size for tiles", "give a whole number of 1 or more"))
    spelled = json.dumps({str(name): int(steps) for name, steps in shape.items()}) if shape else None
    return flags(tile_shape=spelled, tile_threshold=threshold)
