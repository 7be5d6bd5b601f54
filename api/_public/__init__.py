"""The calls that fit, and the results that they return, which can write their own reports."""
