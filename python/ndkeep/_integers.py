"""NumPy has no missing integer, so integers with gaps become floats. Above 2**53 that changes them."""

from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    import pandas as pd


def is_rounded_as_float(values: pa.Array | pa.ChunkedArray) -> bool:
    if values.type not in (pa.int64(), pa.uint64()):
        return False
    try:
        values.cast(pa.float64())
    except pa.ArrowInvalid:
        return True
    return False


def to_pandas(table: pa.Table) -> "pd.DataFrame":
    """Uses up the table. A column that floats would round gets a nullable integer type."""
    import pandas as pd

    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    exact = {
        name: table[name].to_pandas(types_mapper=nullable.get)
        for name in table.column_names
        if table[name].null_count and is_rounded_as_float(table[name])
    }
    frame: pd.DataFrame = table.to_pandas(split_blocks=True, self_destruct=True)
    for name, column in exact.items():
        frame[name] = column
    return frame
