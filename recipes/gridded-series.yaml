# A long gridded series is too large for one row, so each row takes 24 time steps.
version: 1
vars:
  data: .
root: "{{ data }}"
table:
  uri: "{{ data }}/grids.lance"
read:
  split: {time: 24}
  require: [time]
steps:
  # A model may still be writing its newest file.
  - sync: {files: "output/**/*.nc", min_age: 10m, commit_every: 10}
  - compact: {}
  - cleanup: {older_than: 2d}
