# Climate models differ in their calendars. Real ones give timestamps; noleap and 360_day stay numbers.
version: 1
vars:
  data: .
root: "{{ data }}"
table:
  uri: "{{ data }}/models.lance"
  # The type that comes second goes to a sibling column, such as `time%:float64`.
  casting: rescue
read:
  # Models reuse file names, and each has its own folder.
  key: "{{ file.path }}"
  attributes:
    model: "{{ file.parts[1] }}"
steps:
  - ingest: {files: "models/*/*.nc"}
  - check: {min_datasets: 1}
  - tag: {tag: "checked-{{ today }}", move: true}
