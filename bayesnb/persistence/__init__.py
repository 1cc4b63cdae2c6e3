"""The model file: a zip archive of JSON and arrays, specified in docs/model-files.md."""
