"""Views of a fitted glass box that users act on: its table, edits, JSON and SQL."""
