"""Random variables as a file stores them, each with the values that it stands for."""

from dataclasses import dataclass, field

import netCDF4
import numpy as np

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
FLOATS = ["f4", "f8"]
MICROS = {"weeks": 604_800e6, "days": 86_400e6, "hours": 3600e6, "minutes": 60e6, "seconds": 1e6, "ms": 1e3}
DATE_SPELLINGS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d_%H:%M:%S",
    "%Y/%m/%d %H:%M:%S (UTC)",
    "%d-%b-%Y %H:%M:%S",
    "%B %d, %Y %I:%M:%S %p",
    "%Y%m%dT%H%M%S",
]


@dataclass
class Variable:
    stored: np.ndarray
    expected: np.ma.MaskedArray
    attrs: dict = field(default_factory=dict)
    fill: object = None  # Its `_FillValue`, which each library takes in its own way.

    def name(self, number):
        """A name has one type in all files, so that they fit one table."""
        return f"v{number}_{self.expected.dtype.str[1:].replace('[us]', '')}"


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_shape(rng):
    """Most are small. Some pass the buffers, pages and limits of the readers."""
    most = rng.choice([60, 30_000, 700_000], p=[0.87, 0.11, 0.02])
    rank = rng.integers(0 if most < 100 else 1, 4)
    longest = round(most ** (1 / max(rank, 1)))
    return tuple(int(size) for size in rng.integers(1 if most < 100 else longest // 2, longest + 1, rank))


def draw_chunks(rng, shape):
    return tuple(int(rng.integers(-(-size // 5), size + 1)) for size in shape)


def _numbers(rng, kind, shape):
    if kind.kind == "f":
        return np.asarray(rng.normal(0, 10.0 ** rng.integers(-3, 9), shape), kind)
    limits = np.iinfo(kind)
    low, high = (limits.min, limits.max) if rng.random() < 0.5 else (0, 100)
    return np.asarray(rng.integers(low, high, shape, kind, endpoint=True))


def _with_gaps(rng, stored):
    """Marks some values as missing, in one of the ways that files do."""
    kind, variable = stored.dtype, Variable(stored, None)
    mark = kind.type(pick(rng, [99, 120] if kind.kind == "u" else [-99, 120]))
    default = kind.type(netCDF4.default_fillvals[kind.str[1:]])
    marks = [default] if kind.itemsize > 1 else []
    match rng.integers(4):
        case 0:
            variable.fill = mark
            marks = [mark, default] if kind.kind == "f" else [mark]
        case 1:
            variable.attrs["missing_value"] = mark
            marks.append(mark)
        case 2 if kind.kind == "f":
            marks.append(kind.type("nan"))
    for each in marks:
        stored[rng.random(stored.shape) < rng.choice([0, 0.1])] = each
    variable.expected = np.ma.masked_array(stored.copy(), np.isin(stored, np.array(marks, kind)) | np.isnan(stored))
    return variable


def _pack(rng, variable, keeps_attribute_types):
    is_single = keeps_attribute_types and variable.stored.itemsize <= 2 and rng.random() < 0.5
    real = np.float32 if is_single else np.float64
    scale, offset = real(pick(rng, [0.01, -0.5, 3.0])), real(pick(rng, [0, 273.15]))
    variable.attrs |= {"scale_factor": scale, "add_offset": offset}
    unpacked = variable.expected.filled(0).astype(real) * scale + offset
    variable.expected = np.ma.masked_array(unpacked, variable.expected.mask)


def _count_time(rng, variable):
    unit = pick(rng, list(MICROS))
    origin = np.datetime64("1800-01-01T00:00:00") + np.timedelta64(rng.integers(300 * 365 * 86_400), "s")
    variable.attrs["units"] = f"{unit} since {origin.item().strftime(pick(rng, DATE_SPELLINGS))}"
    micros = (variable.expected.filled(0).astype("f8") * MICROS[unit]).astype("m8[us]")
    variable.expected = np.ma.masked_array(origin + micros, variable.expected.mask)


def draw_text(rng, shape):
    words = np.array(["a", "Tromsø", "two words", "海", "x" * 40], object)
    stored = np.asarray(words[rng.integers(len(words), size=shape)], object)
    return Variable(stored, np.ma.masked_array(stored, np.zeros(shape, bool)))


def draw_numbers(rng, shape, kinds=(*INTEGERS, *FLOATS), keeps_attribute_types=True):
    kind = np.dtype(pick(rng, kinds))
    meaning = pick(rng, ["plain", "plain", "packed", "time"])
    if meaning == "time":
        counts = rng.integers(0, 100 if kind.itemsize == 1 else 20_000, shape)
        stored = np.asarray(counts / 4 if kind.kind == "f" else counts, kind)
    else:
        stored = _numbers(rng, kind, shape)
    variable = _with_gaps(rng, stored)
    if meaning == "time":
        _count_time(rng, variable)
    elif meaning == "packed" and kind.kind != "f" and kind.itemsize < 8:
        _pack(rng, variable, keeps_attribute_types)
    return variable
