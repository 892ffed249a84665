"""The additive fit: it selects a model's terms, and says how sure their coefficients are.

docs/method.md has the equations, and `tuning` the constants.
"""
