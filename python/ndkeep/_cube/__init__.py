"""Many datasets as one lazy `xarray.Dataset`. `docs/cubes.md` has the rules, and `assembly` goes through them.

`outline` tells what the datasets hold. `kinds` and `comparing` find out whether they fit together. `steps` puts them
in order, and `placing` gives each variable its `runs`. An `array` reads those through the `servers`.
"""
