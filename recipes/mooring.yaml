# Keeps the hourly records of some moorings, and corrects them without touching their files.
# docs/correcting.md explains each part.
version: 1
vars:
  data: .
root: "{{ data }}"
table:
  uri: "{{ data }}/moorings.lance"
read:
  # Loggers name their files as they like, so the content says which record a file is.
  key: "{{ attrs.station }}-{{ values.TIME | strftime('%Y%m%d') }}"
  fixes:
    - name: kelvin
      why: Logger 7 reported kelvin until it was serviced.
      when: "TEMP.attrs.units = 'K'"
      set: {TEMP: "TEMP - 273.15"}
      attributes: {TEMP: {units: degC}}
    - name: fouled-sensor
      why: Growth on the conductivity cell, found at recovery.
      when: "attrs.station = 'M1'"
      where: "TIME >= '2024-03-02' AND TIME < '2024-03-04'"
      set: {PSAL: "NULL", PSAL_QC: "4"}
  expect:
    - {name: celsius, that: "TEMP.attrs.units IN ('degC', 'degree_Celsius')"}
    - {name: plausible, that: "TEMP.min > -2.5 AND TEMP.max < 40", severity: warn}
steps:
  - sync: {files: "moorings/**/*.nc"}
  - check: {name: gaps, gaps: {variable: TIME, longer_than: 3h, by: attrs.station}, severity: warn}
  - compact: {}
  # A run can be undone for as long as the versions before it are kept.
  - cleanup: {older_than: 30d}
