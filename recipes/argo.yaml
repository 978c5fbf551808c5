# Keeps the profiles of an Argo data centre's tree, one dataset for each float, cycle and direction.
#
#   R1901584_124.nc, D1901584_124.nc    core: real time, and the delayed mode that supersedes it
#   BR..., BD...                        bgc: biogeochemical
#   SR..., SD...                        synthetic: core and bgc on one pressure axis
#   ..._001D.nc                         a descending profile
#
# The kinds repeat each other's cycles, so each gets its own table: --var kind=synthetic --var table=synthetic.lance
# With kind=all, every query must choose one by `attrs.kind`, or it counts a cycle up to three times.
version: 1
vars:
  dac: dac
  table: argo.lance
  kind: core
root: "{{ dac }}"
table:
  uri: "{{ table }}"
read:
  # The name without the R or D.
  key: "{{ file.stem | upper | regex_replace('^([BS]?)[RD]', '$1') }}"
  rank: "{{ 1 if file.stem | upper | regex_extract('^[BS]?([RD])') == 'D' else 0 }}"
  attributes:
    kind: "{{ {'B': 'bgc', 'S': 'synthetic'}[file.name[0] | upper] | default('core') }}"
    direction: "{{ 'descending' if file.stem[-1] | upper == 'D' else 'ascending' }}"
steps:
  # Data centres also reissue files under the same name, which `ingest` would refuse.
  - sync:
      name: profiles
      files: "**/{{ {'core': '[RD]', 'bgc': 'B[RD]', 'synthetic': 'S[RD]', 'all': '{R,D,BR,BD,SR,SD}'}[kind | lower] }}[0-9]*_[0-9]*.nc"
  - compact: {}
  - cleanup: {older_than: 7d}
