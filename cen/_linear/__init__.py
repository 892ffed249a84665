"""Linear models: those that codes select, and one for all rows."""
