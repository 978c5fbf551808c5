"""Real grids give the same answers as rows and as tiles, bit for bit."""

import pytest
from both_layouts import assert_same_answers, cube_bits, load_both, same
from corpus import tolerant
from helpers import cli

import ndkeep

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

# Every variable is tiled: those on these dimensions in small tiles, and the others in the usual ones.
SMALL = {"tile_threshold": 2, "tile_shape": {"time": 2, "lat": 7, "lon": 11, "latitude": 7, "longitude": 11, "x": 13}}


@pytest.mark.parametrize("group", ["gridded", "satellite", "cmip", "hdf5-radar"])
def test_a_group_gives_the_same_answers_in_both_layouts(group):
    load_both(tolerant(group), {"layout": "tiles", **SMALL})
    assert_same_answers()
    cli("verify", "tiles.lance")
    for key in ndkeep.open("rows.lance").sql("SELECT source.key FROM datasets LIMIT 4").to_pandas().iloc[:, 0]:
        same(lambda table, key=key: cube_bits(table, "file", filter=f"__stats__source.key = '{key}'"))
