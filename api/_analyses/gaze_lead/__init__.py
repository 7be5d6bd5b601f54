"""Which look a word refers to, and how long the voice lags behind the eye."""
