"""What do a table's texts, photos and series carry, and do they help on these rows?"""

import numpy as np

from cen import _checks
from cen._types import Array
from cen.analysis._diagnosis import Finding
from cen.analysis._diagnosis.observations import Observations
from cen.explanations import _summaries
from cen.explanations._mixed_parts import within


def check_input(data: Observations, own: Array, name: str) -> Finding:
    parts, question = data.parts, f"What does {name!r} add?"
    whole = within(parts, name, None, is_whole=True)
    added = whole.summands().sum(axis=1)
    if not added.any():
        answer = "Nothing: the fit found no clear gain from it, and left it out."
        return Finding(question, "ok", answer, "Read the columns. More rows might find a use.")
    alone = within(parts, name, None).summands().sum(axis=1)
    pieces = {"own part": alone, "changes of weight": added - alone}
    sizes = [parts.family.centre(one).var(axis=0).sum() for one in (*pieces.values(), whole.bias())]
    shares = np.array(sizes) / sum(sizes)
    without = parts.family.predict(whole.bias() + added.mean(axis=0))
    figures = {f"share of the {k} of {name}": one for k, one in zip(pieces, shares, strict=False)}
    figures[f"{data.family.wording.score} without {name}"] = data.score(without)
    answer = f"Its own part carries {shares[0]:.0%} of the score's variation"
    if changed := parts.inputs[name].changed:
        answer += f", and its changes to {_checks.listing(changed)} {shares[1]:.0%}"
    answer += f". Without it, the {data.family.wording.score} is {data.show(data.score(without))}."
    if whole.noun != "patch":
        strongest = _checks.listing(_summaries.importance(whole).index[:5])
        answer += f" Its {whole.noun}s with most evidence are {strongest}."
    gains = data.error(without) - data.error(own)
    if data.is_clear(-gains):
        advice = "Check that these rows are like the training rows, and pass `groups` to `fit`."
        verdict = f"Do not use this model: it predicts these rows clearly better without {name!r}."
        return Finding(question, "problem", f"Harm. {answer}", advice, figures, verdict)
    advice = (
        f"Read `explanation.within({name!r})`, and check that nothing there reveals the outcome."
    )
    if data.is_clear(gains):
        return Finding(question, "ok", answer, advice, figures)
    return Finding(question, "caution", f"No clear gain on these rows. {answer}", advice, figures)
