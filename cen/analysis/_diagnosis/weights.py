"""Do held-out outcomes agree with the model's weights?"""

import numpy as np

from cen import _checks
from cen._explain.subject import Subject
from cen.analysis._confirm.api import confirm
from cen.analysis._diagnosis import UNEXAMINED, Finding
from cen.analysis._diagnosis.observations import Observations

_QUESTION, _COUNT = "Do these rows confirm the weights?", 10


def check_weights(subject: Subject, data: Observations, verbose: bool) -> Finding:
    try:
        means_only = data.family.time_grid is None and data.parts.num_outputs > 2
        table = confirm(subject, data, 0.999, _COUNT, verbose, means_only).xs("all", level="group")
    except ValueError as error:
        return Finding(_QUESTION, UNEXAMINED, str(error), "Compare a few seeds with `stability`.")
    known = table.dropna(subset="weight")
    if not len(known):
        answer = f"No weight could be checked: {table['note'].iloc[0]}."
        advice = "A glass box has its own intervals, in `summary`. Otherwise see `confirm_weights`."
        return Finding(_QUESTION, UNEXAMINED, answer, advice)
    # An over- or underconfident classifier has all its weights off by one factor. That is no fault.
    ours, found = known["predicted"] * known["spread"], known["weight"] * known["spread"]
    factor = 1.0
    if data.family.has_distribution:
        factor = np.clip(ours @ found / (ours @ ours or 1), 0.25, 4)
    is_material = (factor * ours - found).abs() > 0.3 * max(found.abs().max(), ours.abs().max())
    is_off = is_material & ~(factor * known["predicted"]).between(known["lower"], known["upper"])
    names = list(dict.fromkeys(known.index.get_level_values(0)[is_off]))
    count = known.index.get_level_values(0).nunique()
    varying = known["p_varies"] < 0.05 / len(known)
    figures = {"weights checked": float(count), "weights contradicted": float(len(names))}
    answer = f"{_checks.count(count, 'mean weight')} could be checked against the outcomes."
    if real := list(dict.fromkeys(known.index.get_level_values(0)[varying])):
        answer += f" Differences between rows are real for {_checks.listing(real)}."
    if names:
        advice = "Report the intervals from `confirm_weights`, and not the model's own weights."
        answer = f"No: they contradict those of {_checks.listing(names)}. {answer}"
        return Finding(_QUESTION, "caution", answer, advice, figures)
    advice = "Get intervals, and a test of each weight's variation, from `confirm_weights`."
    return Finding(_QUESTION, "ok", f"None is contradicted. {answer}", advice, figures)
