"""A glass box as a table that can be edited, as JSON and as SQL."""
