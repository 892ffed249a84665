"""Linear-chain CRFs, as tensor functions."""
