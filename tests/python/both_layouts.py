"""Loads files as rows and as tiles, and compares what the two tables give."""

from pathlib import Path

import lance
import netCDF4
from helpers import cli, save

import ndkeep


def load_both(job, tiles):
    """Makes `rows.lance` and `tiles.lance`, from `rows.yaml` and `tiles.yaml`. Their files must have one outcome."""
    outcomes = []
    for name, keys in [("rows", {}), ("tiles", tiles)]:
        report = ndkeep.run(save(job | {"table": job["table"] | keys | {"uri": f"{name}.lance"}}, f"{name}.yaml"))
        assert report.counts.added > 0, report
        outcomes.append([(file.path, file.outcome, file.warnings) for file in report.steps[0].files])
    assert outcomes[0] == outcomes[1]


def same(ask):
    """`ask` is given the name of each table, and its answers must be equal."""
    rows, tiles = ask("rows.lance"), ask("tiles.lance")
    is_same = rows == tiles  # Explaining a difference between megabytes would take pytest minutes.
    assert is_same, f"{rows!r:.2000}\n{tiles!r:.2000}"
    return rows


def printed(command, *arguments):
    """A refusal must be the same too."""

    def ask(table):
        done = cli(command, table, *arguments, text=False, code=None)
        return done.returncode, done.stdout if done.returncode == 0 else None, done.stderr

    return same(ask)


def bits(dataset):
    def of(variable):
        values = variable.values
        return values.dtype, variable.dims, repr(values.tolist()) if values.dtype == object else values.tobytes()

    return {name: (of(each), repr(each.attrs), repr(each.encoding)) for name, each in dataset.variables.items()}


def cube_bits(table, along, **options):
    try:
        cube = ndkeep.open(table).to_xarray(along, **options)
    except ndkeep.NdkeepError as error:
        return str(error)
    return bits(cube.isel(dict.fromkeys(cube.sizes, slice(None, None, -3)))), bits(cube)


def stored_bits(path):
    def of(group):
        own = {name: (each.dtype, repr(each.__dict__), each[...]) for name, each in group.variables.items()}
        own = {
            name: (*about, repr(values) if about[0] is str else values.tobytes())
            for name, (*about, values) in own.items()
        }
        return own, {name: of(inner) for name, inner in group.groups.items()}

    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        return of(file)


def exported(table):
    folder = Path(f"from-{table}")
    report = ndkeep.open(table).export(folder)
    files = [
        path for path in folder.rglob("[!.]*") if path.is_file() and not any(part[0] == "." for part in path.parts)
    ]
    return str(report.counts), {path.relative_to(folder): stored_bits(path) for path in files}


def assert_same_answers():
    assert printed("scan", "--format=arrow")[0] == 0
    same(lambda table: cli("info", table).stdout.split("\n", 1)[1])
    same(lambda table: [bits(row.to_xarray()) for row in ndkeep.open(table).scan()])
    assert same(exported)[1]
    names = [name.split(":", 1)[1] for name in lance.dataset("tiles.lance").schema.names if "__stats__tiles:" in name]
    assert names
    for name in [name for name in names if "%" not in name][:4]:
        printed("scan", "--format=csv", f"--project={name}", "--where", f'"{name}" BETWEEN 20 AND 20.1')
        printed("sql", f'SELECT source_file, "{name}".min, "{name}".max FROM datasets ORDER BY 1, 2, 3')
        printed("sql", f'SELECT count("{name}"), min("{name}"), max("{name}") FROM points WHERE "{name}" > 1')
        same(lambda table, name=name: cube_bits(table, "file", project=[name], filter=f"`{name}` IS NOT NULL"))
    same(lambda table: cube_bits(table, "time", overlap="keep"))
