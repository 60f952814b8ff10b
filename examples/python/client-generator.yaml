# For openapi-python-client, which knows only a few media types. Sluice tells a body's format by its content.
content_type_overrides:
  application/yaml: application/octet-stream
  application/x-ndjson: application/octet-stream
  text/csv: application/octet-stream
  application/vnd.apache.parquet: application/octet-stream
