"""The second stage of a fit: what texts, photos and series add to the glass box of the columns."""
