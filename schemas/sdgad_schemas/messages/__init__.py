"""The messages of the public topics. docs/schemas holds the JSON Schema of each."""
