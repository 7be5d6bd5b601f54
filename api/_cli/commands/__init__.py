"""One module a command, each with a function named `command`.

`gazezoo --help` imports them all, so they import JAX and Polars only inside that function.
"""
