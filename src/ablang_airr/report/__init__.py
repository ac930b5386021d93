"""The quality report of a run, as one HTML file."""
