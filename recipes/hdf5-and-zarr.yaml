# The format goes by a file's content, so one table can take several. A Zarr store counts as one file.
version: 1
vars:
  data: .
root: "{{ data }}"
table:
  uri: "{{ data }}/instruments.lance"
  casting: rescue
steps:
  - sync:
      name: hdf5
      files: "scans/**/*.{h5,hdf5,nxs}"
      # A group's name stands for everything in it.
      read: {drop: [calibration]}
  - sync:
      name: zarr
      files: ["stores/*.zarr", "stores/*.zip"]
  - compact: {}
