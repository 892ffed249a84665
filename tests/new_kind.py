"""A kind of explanation that the package does not have: contributions added up by topic.

A real one is a frozen dataclass under `cen/explanations/`: of `LinearParts` if its weights are
`codes @ atoms`. `ROW_FIELDS` lists the fields with a rows axis. Scores, tables and displays follow
from `contributions`; override `remarks`, `terms`, `to_frame`, `importance` or `extras` to say more.
Name it in `KINDS`, in `_stored.py`, and raise `FORMAT` there.
"""

import dataclasses

import numpy as np

from cen.explanations._explanation import from_parts, parts_of
from cen.explanations._parts import Parts
from cen.explanations._stored import KINDS


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TopicParts(Parts):
    ROW_FIELDS = (*Parts.ROW_FIELDS, "topic_totals")
    title = "A view by topic"

    topic_totals: np.ndarray  # (rows, topics, outputs)

    def contributions(self):
        return self.topic_totals

    def remarks(self):
        return ["A topic's value is its number of attributes."]


KINDS["topics"] = TopicParts


def by_topic(explanation, topics):
    """`topics` maps each name to the positions of its attributes."""
    parts = parts_of(explanation)
    totals = [parts.contributions()[:, own].sum(axis=1) for own in topics.values()]
    view = TopicParts(
        family=parts.family,
        attributes=np.tile([len(own) for own in topics.values()], (len(parts), 1)),
        row_bias=parts.bias(),
        topic_totals=np.stack(totals, axis=1),
        names=parts.names._replace(attributes=tuple(topics)),
        labels=parts.labels,
    )
    return from_parts(view)
