"""Tables with texts, photos and series among their columns."""
