"""Datasets as flat buffers, the format that `crates/decode/src/dataset/flat.rs` defines."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa

Item = int | float | bool | str
Attributes = dict[str, Item | list[Item]]

FRAME_HEAD = struct.Struct("=QQ")
ABORT, COMMIT, DATASET = 0, 1, 2

_ONE = 2**32 - 1
_UNITS = ["s", "ms", "us", "ns"]
TYPES = [
    *(pa.type_for_alias(f"{kind}{bits}") for kind in ["int", "uint"] for bits in [8, 16, 32, 64]),
    *[pa.float32(), pa.float64(), pa.bool_(), pa.utf8()],
    *map(pa.timestamp, _UNITS),
    *map(pa.duration, _UNITS),
]


@dataclass
class Variable:
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    attrs: Attributes
    values: pa.Array  # Flat, in C order.

    def spell_shape(self) -> str:
        return ", ".join(f"{name}: {size}" for name, size in zip(self.dims, self.shape, strict=True))


@dataclass
class Dataset:
    attrs: Attributes
    variables: dict[str, Variable]
    structure: bytes = b""  # That of the encoding record, if it has one.


def frames(stream: IO[bytes]) -> Iterator[bytes]:
    """Ends quietly at a frame that was cut short: the sender's exit code tells why."""
    while len(head := stream.read(FRAME_HEAD.size)) == FRAME_HEAD.size:
        _, length = FRAME_HEAD.unpack(head)
        if len(payload := stream.read(length)) == length:
            yield payload


class _Reader:
    def __init__(self, payload: bytes) -> None:
        self.payload, self.position = payload, 0

    def number(self, code: str = "=I") -> Any:
        (value,) = struct.unpack_from(code, self.payload, self.position)
        self.position += struct.calcsize(code)
        return value

    def text(self) -> str:
        length = self.number()
        self.position += length
        return self.payload[self.position - length : self.position].decode()

    def block(self) -> pa.Buffer:
        length = self.number("=Q")
        self.position += -self.position % 8 + length
        return pa.py_buffer(self.payload).slice(self.position - length, length)

    def item(self) -> Item:
        tag = self.number("c")
        if tag == b"t":
            return self.text()
        value: Item = self.number({b"i": "=q", b"f": "=d"}.get(tag, "=Q"))
        return bool(value) if tag == b"b" else value

    def attributes(self) -> Attributes:
        attributes: Attributes = {}
        for _ in range(self.number()):
            name, count = self.text(), self.number()
            attributes[name] = self.item() if count == _ONE else [self.item() for _ in range(count)]
        return attributes

    def variable(self) -> tuple[str, Variable]:
        self.number()  # The length of the header.
        name = self.text()
        dims = tuple(self.text() for _ in range(self.number()))
        attrs = self.attributes()
        shape = tuple(self.number() for _ in dims)
        kind, length, validity = TYPES[self.number("B")], self.number(), self.block()
        buffers = [self.block() for _ in range(2 if kind == pa.utf8() else 1)]
        values = pa.Array.from_buffers(kind, length, [validity if validity.size else None, *buffers])
        return name, Variable(dims, shape, attrs, values)


def decode(payload: bytes) -> Dataset:
    reader = _Reader(payload)
    attrs = reader.attributes()
    variables = dict(reader.variable() for _ in range(reader.number()))
    return Dataset(attrs, variables, reader.block().to_pybytes())


def _count(count: int) -> bytes:
    return struct.pack("=I", count)


def _text(text: str) -> bytes:
    return _count(len(encoded := text.encode())) + encoded


def _item(item: Item) -> bytes:
    match item:
        case str():
            return b"t" + _text(item)
        case bool():
            return struct.pack("=cQ", b"b", item)
        case float():
            return struct.pack("=cd", b"f", item)
        case _:
            return struct.pack("=cq", b"i", item) if item < 0 else struct.pack("=cQ", b"u", item)


def _attributes(attributes: Attributes) -> bytes:
    parts = [_count(len(attributes))]
    for name, value in attributes.items():
        count, items = (len(value), value) if isinstance(value, list) else (_ONE, [value])
        parts += [_text(name), _count(count), *map(_item, items)]
    return b"".join(parts)


def _put_block(buffer: pa.Buffer | None, out: bytearray) -> None:
    out += struct.pack("=Q", 0 if buffer is None else buffer.size)
    out += bytes(-len(out) % 8)
    out += b"" if buffer is None else memoryview(buffer)


def encode(dataset: Dataset) -> bytearray:
    """The values must be arrays of their own, not slices."""
    out = bytearray(_attributes(dataset.attrs) + _count(len(dataset.variables)))
    for name, variable in dataset.variables.items():
        header = b"".join([_text(name), _count(len(variable.dims)), *map(_text, variable.dims)])
        header += _attributes(variable.attrs)
        out += b"".join([_count(len(header)), header, *map(_count, variable.shape)])
        out += struct.pack("=BI", TYPES.index(variable.values.type), len(variable.values))
        for buffer in variable.values.buffers():
            _put_block(buffer, out)
    # It has no encoding record: neither a structure nor patches.
    _put_block(None, out)
    _put_block(None, out)
    return out
