"""Writes one random file with netCDF4, h5py or zarr-python. Each writer gives its path and the expected values."""

import gzip
import zipfile

import h5py
import netCDF4
import numcodecs
import numpy as np
import zarr
import zarr.codecs.numcodecs as wrapped
from variables import FLOATS, INTEGERS, draw_chunks, draw_numbers, draw_shape, draw_text, pick

CLASSIC_KINDS = ["i1", "i2", "i4", *FLOATS]
NETCDF_FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4", "NETCDF4", "NETCDF4"]
BYTE_CODECS = {
    "Blosc": [{}, {"cname": "zstd", "shuffle": 2}, {"cname": "zlib", "shuffle": -1}, {"cname": "lz4hc", "clevel": 0}],
    "Zlib": [{}, {"level": -1}],
    "GZip": [{"level": 1}],
    "Zstd": [{"level": -3}, {"level": 3, "checksum": True}],
    "BZ2": [{}],
    "LZ4": [{}],
    "LZMA": [{"preset": 0}, {"format": 2, "preset": 0}],
    "CRC32": [{}, {"location": "end"}],
    "Adler32": [{}],
    "Fletcher32": [{}],
    "JenkinsLookup3": [{}],
}


def _variables(rng, has_text=True, **options):
    for number in range(rng.integers(1, 4)):
        shape = draw_shape(rng)
        is_text = has_text and shape and np.prod(shape) < 50_000 and rng.random() < 0.12
        variable = draw_text(rng, shape) if is_text else draw_numbers(rng, shape, **options)
        yield variable.name(number), variable


def _in_any_byte_order(rng, kind):
    return kind.newbyteorder(pick(rng, "<>"))


def write_netcdf(rng, stem):
    path, form, expected = stem.with_suffix(".nc"), pick(rng, NETCDF_FORMATS), {}
    is_4 = form == "NETCDF4"
    kinds = [*INTEGERS, *FLOATS] if form.endswith(("DATA", "F4")) else CLASSIC_KINDS
    with netCDF4.Dataset(path, "w", format=form) as file:
        group = file.createGroup("g") if is_4 and rng.random() < 0.3 else file
        for name, variable in _variables(rng, is_4, kinds=kinds):
            shape, kind, options = variable.stored.shape, variable.stored.dtype, {}
            dimensions = [f"{name}_{axis}" for axis in range(len(shape))]
            for axis, size in enumerate(shape):
                is_unlimited = axis == 0 and not expected and size < 2000 and rng.random() < 0.4
                group.createDimension(dimensions[axis], None if is_unlimited else size)
            if is_4 and kind.kind != "O":
                options["endian"] = pick(rng, ["little", "big"])
                kind = kind.newbyteorder("<" if options["endian"] == "little" else ">")
                if shape and rng.random() < 0.7:
                    options |= {flag: rng.random() < 0.5 for flag in ["zlib", "shuffle", "fletcher32"]}
                    options["chunksizes"] = draw_chunks(rng, shape)
            kind = str if kind.kind == "O" else kind
            made = group.createVariable(name, kind, dimensions, fill_value=variable.fill, **options)
            made.set_auto_maskandscale(False)
            made[...] = variable.stored
            made.setncatts(variable.attrs)
            expected[name if group is file else f"g/{name}"] = variable.expected
    if rng.random() < 0.2:
        packed = path.with_suffix(".nc.gz")
        packed.write_bytes(gzip.compress(path.read_bytes(), 1))
        path.unlink()
        return packed, expected
    return path, expected


def write_hdf5(rng, stem):
    path, expected = stem.with_suffix(".h5"), {}
    with h5py.File(path, "w", libver=pick(rng, ["earliest", "v110"]), userblock_size=pick(rng, [0, 512])) as file:
        for name, variable in _variables(rng):
            stored, options = variable.stored, {}
            kind = h5py.string_dtype() if stored.dtype == object else _in_any_byte_order(rng, stored.dtype)
            if stored.shape and stored.dtype != object and rng.random() < 0.7:
                options = {flag: bool(rng.random() < 0.5) for flag in ["shuffle", "fletcher32"]}
                options |= {"chunks": draw_chunks(rng, stored.shape), "compression": pick(rng, [None, "gzip", "lzf"])}
            name = pick(rng, ["", "a/b/"]) + name
            made = file.create_dataset(name, data=stored, dtype=kind, **options)
            made.attrs.update(variable.attrs | ({} if variable.fill is None else {"_FillValue": variable.fill}))
            expected[name] = variable.expected
    return path, expected


def _byte_codec(rng, module):
    name = pick(rng, list(BYTE_CODECS))
    return getattr(module, name)(**pick(rng, BYTE_CODECS[name]))


def _filters(rng, module, kind, is_transposed):
    """Only those that lose nothing, so that the written values are the expected ones."""
    choices = [[]]
    if kind.kind in "iu" and not is_transposed:
        choices.append([module.Delta(dtype=kind.str)])
    if kind.kind in "iu" and kind.itemsize < 8 and not is_transposed:
        choices.append([module.FixedScaleOffset(offset=0, scale=1, dtype=kind.str, astype="<f8")])
    if kind.kind in "iuf" and kind.itemsize < 8:
        choices.append([module.AsType(encode_dtype="<f8", decode_dtype=kind.str)])
    return pick(rng, choices)


def _v2_options(rng, variable):
    kind = variable.stored.dtype
    options = {"order": pick(rng, "CF"), "compressors": pick(rng, [None, *[_byte_codec(rng, numcodecs)] * 5])}
    options |= {"fill_value": variable.fill, "chunk_key_encoding": {"name": "v2", "separator": pick(rng, "./")}}
    if kind.kind == "O":
        return options | {"dtype": str}
    kind = _in_any_byte_order(rng, kind)
    filters = _filters(rng, numcodecs, kind, False)
    if rng.random() < 0.3:
        filters = [*filters, numcodecs.Shuffle(kind.itemsize)]
    return options | {"dtype": kind, "filters": filters or None}


def _v3_options(rng, variable, chunks):
    kind, codecs = variable.stored.dtype, zarr.codecs
    own = [codecs.BloscCodec(), codecs.GzipCodec(level=1), codecs.ZstdCodec(), codecs.Crc32cCodec()]
    compressors = [pick(rng, [pick(rng, own), _byte_codec(rng, wrapped)]) for _ in range(rng.integers(3))]
    options = {"compressors": compressors or None}
    options["chunk_key_encoding"] = {"name": pick(rng, ["default", "v2"]), "separator": pick(rng, "./")}
    if chunks and rng.random() < 0.3:
        options["shards"] = tuple(size * int(rng.integers(1, 4)) for size in chunks)
    if kind.kind == "O":
        return options | {"dtype": str}
    filters = [codecs.TransposeCodec(order=rng.permutation(len(chunks)).tolist())] if chunks else []
    filters = filters * (rng.random() < 0.3)
    filters += _filters(rng, wrapped, kind, bool(filters))
    serializer = codecs.BytesCodec(endian=pick(rng, ["little", "big"]))
    return options | {"dtype": kind, "filters": filters or None, "serializer": serializer}


def write_zarr(rng, stem):
    path, version, expected = stem.with_suffix(".zarr"), pick(rng, [2, 3]), {}
    is_zipped = rng.random() < 0.3
    objects = {}
    group = zarr.open_group(objects if is_zipped else path, zarr_format=version)
    for name, variable in _variables(rng, keeps_attribute_types=False):
        shape = variable.stored.shape
        chunks, dimensions = draw_chunks(rng, shape), [f"{name}_{axis}" for axis in range(len(shape))]
        attrs = {key: np.asarray(value).item() for key, value in variable.attrs.items()}
        if version == 2:
            options = _v2_options(rng, variable)
            attrs["_ARRAY_DIMENSIONS"] = dimensions
        else:
            options = _v3_options(rng, variable, chunks) | {"dimension_names": dimensions}
            attrs |= {} if variable.fill is None else {"_FillValue": variable.fill.item()}
        group.create_array(name, shape=shape, chunks=chunks, attributes=attrs, **options)[...] = variable.stored
        expected[name] = variable.expected
    if is_zipped:
        path, folder = stem.with_suffix(".zip"), pick(rng, ["", "inner.zarr/"])
        with zipfile.ZipFile(path, "w", pick(rng, [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])) as archive:
            for key, content in objects.items():
                archive.writestr(folder + key, content.to_bytes())
    return path, expected


WRITERS = [write_netcdf, write_hdf5, write_zarr, write_zarr]
