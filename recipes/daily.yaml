# Files arrive in one folder, and corrections in another. `scripts/demo` runs this recipe.
version: 1
vars:
  data: .
root: "{{ data }}"
table:
  uri: "{{ data }}/profiles.lance"
steps:
  - ingest: {name: archive, files: "archive/*.nc"}
  - ingest: {name: new, files: "incoming/new/*.nc", optional: true}
  # A correction replaces the dataset that has its file name.
  - correct: {files: "incoming/corrected/*.nc", optional: true}
  - compact: {target_fragment_size: 512MiB}
  - cleanup: {older_than: 1d}
