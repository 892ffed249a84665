"""The classifier and the regressor on real and simulated tables."""
