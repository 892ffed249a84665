"""Do the attributes make the prediction, or does the context?"""

import numpy as np
from scipy import special

from cen import _progress
from cen._types import Array
from cen.analysis._diagnosis import UNEXAMINED, Finding, references
from cen.analysis._diagnosis.observations import Observations
from cen.explanations._display import describe_shares, offset_shares

_MATTER, _SHUFFLES = "Do the attributes matter?", 16
_RETAINED, _ADDED = 0.5, 0.05  # the two limits of "spurious"


def check_skill(data: Observations, own: Array, rng: np.random.Generator) -> tuple[Finding, Array]:
    """Checks the model's skill. Also returns each observation's error with no information."""
    base, name = references.base_rate(data, rng), data.family.wording.score
    nothing, (gain, discriminates) = data.error(base), references.discrimination(data, own, rng)
    figures = {name: data.score(own), f"{name} of the base rate": data.score(base)}
    answer = "The model's {} is {}, against {} for the base rate.".format(
        name, *map(data.show, figures.values())
    )
    answer += f" {data.compare(own, base)}"
    question = "Does the model predict these rows?"
    if not discriminates or data.is_clear(data.error(own) - nothing):
        advice = "Train longer or regularise, check that `y` matches the rows, or pass more rows."
        lead = "No: it is not clearly better than the base rate."
        return Finding(question, "problem", f"{lead} {answer}", advice, figures), nothing
    # By chance, the base rate may do so well that little skill is left to measure shares of.
    nothing = nothing + max(0.0, gain / 4 - (nothing - data.error(own)).mean())
    advice = "Compare that with a model that does not explain itself."
    return Finding(question, "ok", f"Yes. {answer}", advice, figures), nothing


def check_attributes(
    data: Observations,
    own: Array,
    nothing: Array | None,
    takes_penalties: bool,
    rng: np.random.Generator,
    verbose: bool,
) -> Finding:
    draws = references.shuffled(data, _SHUFFLES, rng)
    marginal, shuffled = np.zeros_like(own), 0.0
    for predicted in _progress.track(draws, _SHUFFLES, "Shuffling", "shuffle", verbose):
        marginal += predicted / _SHUFFLES
        shuffled += data.score(predicted) / _SHUFFLES
    probe = references.probe(data, rng)
    loss, blind, probed = (data.error(one) for one in (own, marginal, probe))
    name, bias_share = data.family.wording.score, _bias_share(data)
    figures = {
        f"{name} with attributes shuffled": shuffled,
        f"{name} of a probe on the weights": data.score(probe),
        "bias's share of the score": bias_share,
        **_entropy_figures(data, own, marginal, probe),
    }
    answer = (
        f"With the attributes shuffled, the {name} is {data.show(shuffled)}. A probe that sees "
        f"only the weights reaches {data.show(data.score(probe))}. The bias makes "
        f"{bias_share:.0%} of the score's variation."
    )
    if data.parts.offset is not None:
        answer += f" {describe_shares(data.parts)}"

    if nothing is None:  # the model has no skill to take shares of
        advice = "Get a better model first."
        return Finding(_MATTER, UNEXAMINED, f"Unknown. {answer}", advice, figures)
    skill = (nothing - loss).mean()
    retained = (nothing - blind).mean() / skill
    added = (min(blind.mean(), probed.mean()) - loss.mean()) / skill
    figures |= {"skill kept without attributes": retained, "skill added by attributes": added}
    cure = "Remove from the context whatever reveals the outcome"
    if takes_penalties:
        cure += ". For words or pixels, use `ContextualPooling` with a narrow context"
        if data.family.has_distribution:
            cure += ". `entropy_regularizer=ConditionalEntropy()` keeps it from the outcome too"
        if data.parts.mean_codes is None:
            cure += ". The default form, `attributes_first=True`, shows the context's part apart"
    if retained >= _RETAINED and added < _ADDED:
        status, lead, advice = "problem", "No: the context alone does as well.", f"{cure}."
    elif retained >= _RETAINED:
        lead = f"Yes, but the context alone gives {min(retained, 1):.0%} of the model's skill."
        status, advice = "caution", f"Read each row's bias beside its contributions. {cure}."
    elif added < _ADDED:
        status, lead = "caution", "Yes, but the weights themselves already reveal the outcome."
        advice = (
            "Read a row's weights as evidence for what the network already expects, and not as an "
            "independent reason. If context and attributes describe the same thing, that is usual."
        )
    else:
        status, lead = "ok", "Yes."
        advice = "Read the contributions, and compare a few seeds with `stability`."
    return Finding(_MATTER, status, f"{lead} {answer}", advice, figures)


def _bias_share(data: Observations) -> float:
    parts = data.parts.unconstrained().replace(family=data.family.cumulative())
    bias = parts.family.centre(data.parts.flat(parts.at_mean_attributes().scores()).astype(float))
    rest = parts.family.centre(data.parts.flat(parts.scores())) - bias
    bias = bias - data.log_exposure
    total = bias.var(axis=0).sum() + rest.var(axis=0).sum()
    return float(bias.var(axis=0).sum() / total) if total else 0.0


def _entropy_figures(
    data: Observations, own: Array, blind: Array, probe: Array
) -> dict[str, float]:
    error, *others = (float(data.mistakes(one).mean()) for one in (own, blind, probe))
    without, figures = min(others), {}
    if without:
        figures["error reduction (Eq. 7.19)"] = 1 - error / without
    if data.family.has_distribution:
        table = data.family.as_table(blind)
        bits = float(special.entr(table.clip(0, 1)).sum(axis=-1).mean() / np.log(2))
        figures["H(y | weights), bits"] = bits
        if data.family.has_classes:
            figures["bound of Proposition 7.2"] = (bits - 1) / np.log2(table.shape[-1]) - error
    return figures


def check_offset(data: Observations) -> Finding:
    """Checks the offset's share of a pooled model's score, whose places' bias is evidence too."""
    shares, answer = offset_shares(data.parts), describe_shares(data.parts)
    figures = {"offset's share of the score": float(shares[1])}
    if shares[1] <= shares[0]:
        advice = "Read the offset beside the evidence."
        return Finding(_MATTER, "ok", f"Yes. {answer}", advice, figures)
    advice = "The evidence explains the smaller part of each score. Say so when you show it."
    return Finding(_MATTER, "caution", f"Less than the offset. {answer}", advice, figures)
