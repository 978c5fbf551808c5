# Keeps the Argo core profiles of one region in step with a global data centre, without a mirror of its files.
#
# The default is the Labrador Sea since 2024. Choose another box with --var south=30 --var north=46 and so on.
# A box that crosses 180 degrees has its west above its east.
#
# Argo data are collected and made freely available by the international Argo programme: https://doi.org/10.17882/42182
version: 1
vars:
  server: https://data-argo.ifremer.fr
  table: argo-region.lance
  south: 53
  north: 65
  west: -65
  east: -45
  since: "2024-01-01"
root: "{{ server }}/dac"
table:
  uri: "{{ table }}"
read:
  # Delayed mode, D1901584_124.nc, replaces real time, R1901584_124.nc.
  key: "{{ file.stem[1:] }}"
  rank: "{{ 1 if file.name[0] == 'D' else 0 }}"
steps:
  - sync:
      name: profiles
      index:
        uri: "{{ server }}/ar_index_global_prof.txt.gz"
        path: file
        version: date_update
        where: >-
          date >= '{{ since }}' AND latitude BETWEEN {{ south }} AND {{ north }}
          AND CASE WHEN {{ west }} <= {{ east }} THEN longitude BETWEEN {{ west }} AND {{ east }}
          ELSE longitude >= {{ west }} OR longitude <= {{ east }} END
      # The index is made a little before or after the files change.
      allowed_failures: 1%
  - compact: {}
  - cleanup: {older_than: 7d}
