"""The datasets that a query chooses, as rows or as an Arrow stream."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from . import _flat, _html
from ._errors import printable, warn
from ._process import Place, Process, flags

if TYPE_CHECKING:
    import xarray as xr

_SHOWN_ROWS = 10


def _name_and_sizes(row: _flat.Dataset) -> tuple[str, str]:
    sizes = {name: size for each in row.variables.values() for name, size in zip(each.dims, each.shape, strict=True)}
    return str(row.attrs.get("source_file", "(no name)")), ", ".join(f"{name}: {size}" for name, size in sizes.items())


class Row:
    """One dataset of a table."""

    def __init__(self, payload: bytes) -> None:
        self._payload = payload

    def to_xarray(self) -> "xr.Dataset":
        from ._to_xarray import to_xarray

        return to_xarray(_flat.decode(self._payload))

    def __repr__(self) -> str:
        row = _flat.decode(self._payload)
        name, sizes = _name_and_sizes(row)
        return printable(f"<ndkeep.Row {name} ({sizes}), {len(row.variables)} variables>")

    def _repr_html_(self) -> str:
        row = _flat.decode(self._payload)
        return _html.of_row(_name_and_sizes(row)[0], row)


class Scan:
    """Iterating gives a `Row` for each dataset. pyarrow, Polars and DuckDB take it as a stream in the nd layout."""

    def __init__(self, place: Place, arguments: list[str]) -> None:
        self._place, self._arguments = place, arguments

    def __iter__(self) -> Iterator[Row]:
        yield from map(Row, payloads(self._place, self._arguments))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        process = self._place.start("scan", [*self._arguments, *flags(format="arrow")])
        return read_stream(process).__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        query = ", ".join(argument.removeprefix("--") for argument in self._arguments)
        return printable(f"<ndkeep.Scan of {self._place.uri!r}, {query}>")

    def _repr_html_(self) -> str:
        with contextlib.closing(payloads(self._place, self._arguments)) as rows:
            first = [_name_and_sizes(_flat.decode(row)) for row in itertools.islice(rows, _SHOWN_ROWS + 1)]
        return _html.of_scan(repr(self).strip("<>"), first[:_SHOWN_ROWS], has_more=len(first) > _SHOWN_ROWS)


def payloads(place: Place, arguments: list[str]) -> Generator[bytes, None, None]:
    """Each row of a scan in the flat format."""
    with place.start("scan", [*arguments, *flags(format="flat")]) as process:
        yield from _flat.frames(process.output)
        process.finish()


def read_stream(process: Process, with_warnings: bool = False) -> pa.RecordBatchReader:
    """A stream that was cut between two batches looks whole, so the exit code has the last word."""

    def batches() -> Iterator[pa.RecordBatch]:
        with process:
            try:
                yield from stream
            except (pa.ArrowInvalid, OSError):
                process.finish()
                raise
            for message in process.finish():
                if with_warnings:
                    warn(message)

    try:
        stream = pa.ipc.open_stream(process.output)
    except pa.ArrowInvalid as unreadable:
        failure = unreadable
    else:
        return pa.RecordBatchReader.from_batches(stream.schema, batches())
    # Out here, the command's own error is not shown as a consequence of Arrow's.
    with process:
        process.finish()
    raise failure
