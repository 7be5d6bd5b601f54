"""The analyses of a fit. Each is a folder, whose result is a `Section`."""
