"""A kind of outcome that the package does not have: events under a complementary log-log link.

A real one goes in a file under `cen/_families/`, which that package imports. It needs a `name` for
stored files, the `activations` that select it, and a `wording`. Write `predict` and `loss` with
`ops_for(scores)`, so that they run on arrays and tensors, and `to_scores`, `gradient` and
`curvature` in NumPy. tests/families/test_families.py checks them against finite differences.
"""

import numpy as np

from cen._families import Family, resolve
from cen._families.arrays import ops_for
from cen._families.base import diagonal
from cen._families.wording import Wording
from cen.estimators import CENRegressor


def cloglog(scores):
    return -ops_for(scores).expm1(-ops_for(scores).exp(scores))


class Cloglog(Family):
    name, activations = "cloglog", (cloglog,)
    wording = Wording(units="log cumulative hazard")

    def predict(self, scores):
        return cloglog(scores)

    def to_scores(self, predicted):
        return np.log(-np.log1p(-predicted.clip(1e-7, 1 - 1e-7)))

    def loss(self, scores, targets):
        ops = ops_for(scores)
        return ops.sum(
            (1 - targets) * ops.exp(scores) - targets * ops.log(cloglog(scores)), axis=-1
        )

    def gradient(self, scores, targets):
        return np.exp(scores) * (1 - targets / cloglog(scores))

    def curvature(self, scores, targets):
        rate, chance = np.exp(scores), cloglog(scores)
        return diagonal(
            self.gradient(scores, targets) + targets * (1 - chance) * (rate / chance) ** 2
        )


class CloglogRegressor(CENRegressor):
    def _new_family(self):
        return resolve("cloglog")
