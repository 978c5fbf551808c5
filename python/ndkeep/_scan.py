"""The datasets that a query chooses, as rows or as an Arrow stream."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from . import _flat
from ._errors import warn
from ._process import Place, Process, flags

if TYPE_CHECKING:
    import xarray as xr


class Row:
    """One dataset of a table."""

    def __init__(self, payload: bytes) -> None:
        self._payload = payload

    def to_xarray(self) -> "xr.Dataset":
        from ._to_xarray import to_xarray

        return to_xarray(_flat.decode(self._payload))


class Scan:
    """Iterating gives a `Row` for each dataset. pyarrow, Polars and DuckDB take it as a stream in the nd layout."""

    def __init__(self, place: Place, arguments: list[str]) -> None:
        self._place, self._arguments = place, arguments

    def __iter__(self) -> Iterator[Row]:
        yield from map(Row, payloads(self._place, self._arguments))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        process = self._place.start("scan", [*self._arguments, *flags(format="arrow")])
        return read_stream(process).__arrow_c_stream__(requested_schema)


def payloads(place: Place, arguments: list[str]) -> Iterator[bytes]:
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
