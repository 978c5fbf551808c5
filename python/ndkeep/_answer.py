"""The rows that a query gives."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import pyarrow as pa

from . import _html, _integers, _parameters
from ._errors import printable
from ._process import Place, flags
from ._scan import read_stream

if TYPE_CHECKING:
    import pandas as pd

_KEPT_BYTES = 16 << 20
_SHOWN_ROWS = 20


class Answer:
    """Comes from `Table.sql`. pyarrow, Polars and DuckDB take it as a stream.

    A small answer is kept. A large one streams to its first reader, and each later reader runs the query again.
    """

    def __init__(self, place: Place, arguments: list[str], query: str, parameters: Mapping[str, object]) -> None:
        self._place, self._arguments = place, [*arguments, *flags(request=True, format="arrow")]
        self._request = json.dumps({"query": query, "parameters": _parameters.encode(parameters)}).encode()
        stream = self._run()
        self._schema = stream.schema
        self._first: list[pa.RecordBatch] = []
        self._rest: pa.RecordBatchReader | None = None
        self._is_kept = True
        size = 0
        for batch in stream:
            self._first.append(batch)
            size += batch.nbytes
            if size > _KEPT_BYTES:
                self._rest, self._is_kept = stream, False
                break

    def _run(self) -> pa.RecordBatchReader:
        process = self._place.start("sql", self._arguments)
        # A command that has refused its arguments reads nothing, and says why when its output is read.
        with contextlib.suppress(BrokenPipeError), process.input:
            process.input.write(self._request)
        return read_stream(process, with_warnings=True)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        if self._is_kept:
            yield from self._first
        elif (rest := self._rest) is not None:
            self._rest = None
            yield from itertools.chain(self._first, rest)
        else:
            yield from self._run()

    def to_pandas(self) -> "pd.DataFrame":
        table = pa.Table.from_batches(list(self._batches()), self._schema)
        return _integers.to_pandas(table)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        stream = pa.RecordBatchReader.from_batches(self._schema, self._batches())
        return stream.__arrow_c_stream__(requested_schema)

    def _shown(self) -> tuple["pd.DataFrame", str]:
        """The first rows, and how many there are in all."""
        # A notebook keeps what it has shown, and a query that waits for a reader would keep its memory.
        self._rest = None
        first = pa.Table.from_batches(self._first, self._schema)
        count = f"{first.num_rows:,} {'row' if first.num_rows == 1 else 'rows'}"
        return _integers.to_pandas(first.slice(0, _SHOWN_ROWS)), count if self._is_kept else f"at least {count}"

    def __repr__(self) -> str:
        frame, count = self._shown()
        lines = frame.to_string(index=False).splitlines() if len(frame) else ["  ".join(frame.columns)]
        return "\n".join([*map(printable, lines), f"({count})"])

    def _repr_html_(self) -> str:
        return _html.of_answer(*self._shown())
