"""Entropy penalties, for a contextual layer's `entropy_regularizer`.

For L1 and L2 use Keras's own regularisers: as `kernel_regularizer` they act on the atoms, and as
`explanation_regularizer` on the generated weights.
"""

from cen.layers._penalties.entropy import AttentionEntropy, ConditionalEntropy

__all__ = ["AttentionEntropy", "ConditionalEntropy"]
