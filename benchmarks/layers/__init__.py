"""The contextual layers at their defaults, as the head of a network."""
