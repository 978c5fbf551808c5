"""Many datasets as one lazy `xarray.Dataset`. `docs/cubes.md` has the rules.

`outline` tells what the datasets hold, and `kinds` whether their variables fit together. `steps` puts the datasets
in order, `assembly` makes the variables, and each of those is an `array` that reads through `servers`.
"""
