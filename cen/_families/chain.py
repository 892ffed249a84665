"""A tag for each step. Steps are judged one by one, on the marginals from `cen._chain`."""

from cen._families.categorical import Categorical


class Chain(Categorical):
    name, output_word, activations, logit_losses = "chain", "tag", (), ()
