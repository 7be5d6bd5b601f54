"""One module a format. The registry finds every `GazeFormat` and `SpeechFormat` that they define."""

# The name of the two formats that take whatever no other does.
ANY_TABLE = "table"
