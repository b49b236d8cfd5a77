- id: toolmint-check
  name: toolmint generate --check
  description: Fail if a generated package is out of date with its schemas.
  entry: toolmint generate --check
  language: python
  pass_filenames: false
  always_run: true
- id: toolmint-generate
  name: toolmint generate
  description: Bring the generated packages up to date.
  entry: toolmint generate
  language: python
  pass_filenames: false
  always_run: true
