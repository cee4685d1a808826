"""The table of training rows, and its columns."""
