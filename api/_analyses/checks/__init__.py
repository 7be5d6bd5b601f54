"""Whether studies simulated from a fit resemble the data."""
