"""The simple models' mathematics, as pure functions."""

__all__: list[str] = []
