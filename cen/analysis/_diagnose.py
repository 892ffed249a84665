"""Asks of a model and held-out rows whether its explanations can be believed."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special, stats

from cen import _checks, _progress
from cen._types import Array
from cen.analysis import _alignment, _leaks, _references, _subject
from cen.analysis._diagnosis import Diagnosis, Finding
from cen.analysis._observations import Observations

_MIN_ROWS, _MAX_OBSERVATIONS, _SHUFFLES = 30, 10_000, 16
_RETAINED, _ADDED = 0.5, 0.05  # the two limits of "spurious"


def diagnose(
    model: Any,
    inputs: Any,
    y: Any = None,
    *,
    layer: Any = None,
    attribute_names: Sequence[Any] | None = None,
    seed: int = 0,
    verbose: bool = True,
) -> Diagnosis:
    """Checks whether the attributes and the context matter, the dictionary, and leaks.

    Give it rows that the model was not trained on: a few hundred or more. Of very many, it uses a
    random 10,000 rows or steps.

    Args:
        model: A Keras model with any contextual layer, or a fitted estimator.
        inputs: As in `cen.explain`, or the estimator's table.
        y: The targets, in the order of the rows. With several outputs, the contextual layer's.
            Leave it out for a dataset of (inputs, targets), which may be shuffled.
        layer: As in `cen.explain`.
        attribute_names: As in `cen.explain`.
        seed: For the shuffles and the folds.
        verbose: Whether a long run shows progress.
    """
    subject = _subject.read(model, inputs, layer, attribute_names, verbose=verbose)
    return diagnose_subject(subject, y, seed, verbose)


def diagnose_subject(subject: _subject.Subject, y: Any, seed: int, verbose: bool) -> Diagnosis:
    rng = np.random.default_rng(_checks.integer("seed", seed, minimum=0))
    data = Observations.of(*_alignment.match_output(subject, subject.targets(y)))
    if len(data) < _MIN_ROWS or len(data.parts) < 4:
        raise ValueError(
            f"A diagnosis needs at least {_MIN_ROWS} rows. Received {len(data.parts)}."
        )
    if len(data) > _MAX_OBSERVATIONS:
        count = max(4, len(data.parts) * _MAX_OBSERVATIONS // len(data))
        rows = np.sort(rng.choice(len(data.parts), count, replace=False))
        data = Observations.of(data.parts.take(rows), data.y[rows])
    data, is_shifted = _alignment.match_base_rate(data)
    own, base = data.predict(data.parts), _references.base_rate(data)
    attributes, is_spurious = _attributes(data, own, base, rng, verbose)
    if is_shifted:
        note = (
            " The model's probabilities are off the classes' shares in these rows, as after "
            "training with class weights. All figures are for probabilities shifted to match."
        )
        attributes = dataclasses.replace(attributes, answer=attributes.answer + note)
    leaks, suspects = _leak_finding(data)
    findings = [attributes, _context(data, own, rng), *_dictionary(data, own), leaks]
    return Diagnosis(findings, is_spurious, suspects)


def _is_clear(gains: Array, data: Observations) -> bool:
    """Whether a mean gain exceeds two standard errors. The steps of one row count together."""
    totals = np.bincount(data.rows, gains)
    return bool(totals.mean() > 2 * stats.sem(totals))


def _show(data: Observations, value: float) -> str:
    return f"{value:.1%}" if data.has_classes else f"{value:.3f}"


def _attributes(
    data: Observations, own: Array, base: Array, rng: np.random.Generator, verbose: bool
) -> tuple[Finding, bool]:
    draws = _references.shuffled(data, _SHUFFLES, rng)
    marginal, shuffled = np.zeros_like(own), 0.0
    for predicted in _progress.track(draws, _SHUFFLES, "Shuffling", "shuffle", verbose):
        marginal += predicted / _SHUFFLES
        shuffled += data.score(predicted) / _SHUFFLES
    probe = _references.probe(data, rng)
    loss, nothing, blind, probed = (data.loss(one) for one in (own, base, marginal, probe))
    name, bias_share = data.score_name, _bias_share(data)
    figures = {
        name: data.score(own),
        f"{name} of the base rate": data.score(base),
        f"{name} with attributes shuffled": shuffled,
        f"{name} of a probe on the weights": data.score(probe),
        "bias's share of the score": bias_share,
        **_entropy_figures(data, own, marginal, probe),
    }
    scores = [_show(data, value) for value in list(figures.values())[:4]]
    answer = (
        f"The model's {name} is {scores[0]}, against {scores[1]} for the base rate. With the "
        f"attributes shuffled it is {scores[2]}, and a probe that sees only the weights reaches "
        f"{scores[3]}. The bias makes {bias_share:.0%} of the score's variation."
    )

    def finding(status: str, lead: str, advice: str) -> Finding:
        return Finding("Do the attributes matter?", status, f"{lead} {answer}", advice, figures)

    if not _is_clear(nothing - loss, data):
        advice = "Train longer or regularise, check that `y` matches the rows, or pass more rows."
        return (
            finding(
                "problem", "Unknown: the model is not clearly better than the base rate.", advice
            ),
            False,
        )
    skill = (nothing - loss).mean()
    retained = (nothing - blind).mean() / skill
    added = (min(blind.mean(), probed.mean()) - loss.mean()) / skill
    figures |= {"skill kept without attributes": retained, "skill added by attributes": added}
    cure = (
        "Remove from the context whatever reveals the outcome, or choose attributes that carry it"
    )
    if data.problem.link != "linear" and data.parts.layer_view() is data.parts:
        cure += ", or train with `entropy_regularizer=cen.regularizers.ConditionalEntropy()`"
    if retained >= _RETAINED and added < _ADDED:
        return finding("problem", "No: the context alone does as well.", f"{cure}."), True
    if retained >= _RETAINED:
        lead = f"Yes, but the context alone gives {min(retained, 1):.0%} of the model's skill."
        return (
            finding(
                "caution",
                lead,
                f"Read each row's bias beside its contributions. {cure}, if the attributes should"
                " explain more.",
            ),
            False,
        )
    if added < _ADDED:
        lead = "Yes, but the weights themselves already reveal the outcome."
        advice = (
            "Read a row's weights as evidence for what the network already expects, and not as an "
            "independent reason. If context and attributes describe the same thing, that is usual."
        )
        return finding("caution", lead, advice), False
    return (
        finding("ok", "Yes.", "Read the contributions, and compare a few seeds with `stability`."),
        False,
    )


def _bias_share(data: Observations) -> float:
    parts = data.parts.replace(allowed=None, is_cumulative=data.parts.link == "survival")
    bias = parts.centre(data.flat(parts.bias()).astype(float))
    rest = parts.centre(data.flat(parts.scores())) - bias
    total = bias.var(axis=0).sum() + rest.var(axis=0).sum()
    return float(bias.var(axis=0).sum() / total) if total else 0.0


def _entropy_figures(
    data: Observations, own: Array, marginal: Array, probe: Array
) -> dict[str, float]:
    def error(predicted: Array) -> float:
        return float(
            (data.mistakes(predicted) if data.has_classes else data.loss(predicted)).mean()
        )

    without, figures = min(error(marginal), error(probe)), {}
    if without:
        figures["error reduction (Eq. 7.19)"] = 1 - error(own) / without
    if data.problem.link != "linear":
        table = (
            np.stack([marginal, 1 - marginal], -1) if data.problem.link == "sigmoid" else marginal
        )
        bits = float(special.entr(table.clip(0, 1)).sum(axis=-1).mean() / np.log(2))
        figures["H(y | weights), bits"] = bits
        if data.has_classes:
            figures["bound of Proposition 7.2"] = (bits - 1) / np.log2(table.shape[-1]) - error(own)
    return figures


def _context(data: Observations, own: Array, rng: np.random.Generator) -> Finding:
    plain, name = _references.global_model(data, rng), data.score_name
    ours, theirs = data.score(own), data.score(plain)
    figures = {f"{name} of one global model": theirs, "gain over one global model": ours - theirs}
    answer = (
        f"The model's {name} is {_show(data, ours)}, and one linear model for all rows reaches"
        f" {_show(data, theirs)} (with only these rows to learn from, that may be an"
        " underestimate)."
    )
    question = "Does the context matter?"
    if data.parts.note:
        advice = (
            "Report the shared weights. Row-specific ones would need more data or a richer context."
        )
        return Finding(question, "ok", f"{data.parts.note}. {answer}", advice, figures)
    if _is_clear(data.loss(plain) - data.loss(own), data):
        advice = "See how weights change with `plot_weight_against` or `plot_weight_distribution`."
        return Finding(question, "ok", f"Yes. {answer}", advice, figures)
    advice = (
        "Differences between rows' weights may be noise. Prefer the global model,"
        " `DictionaryEncoder(1)`, or check them with `stability`."
    )
    return Finding(question, "caution", f"Not clearly. {answer}", advice, figures)


def _dictionary(data: Observations, own: Array) -> list[Finding]:
    parts, count = data.parts, len(data.parts.atoms)
    if parts.encoding == "free" or count == 1 or parts.note:
        return []
    attention = data.flat(parts._aligned_codes())
    used = attention.reshape(-1, count).mean(axis=0) > 0.1 / count
    sample = data.flat(parts.attributes)[:500]
    effects = parts.centre(np.einsum("nd,kdu->knu", sample, parts.atoms) + parts.atom_bias[:, None])
    effects = effects.reshape(count, -1).astype(float)
    gram = effects @ effects.T
    sizes = np.diag(gram)
    is_close = sizes[:, None] + sizes - 2 * gram <= 0.01 * np.maximum(sizes[:, None], sizes)
    owner = np.arange(count) * parts.members // count  # members are expected to find the same atoms
    is_close &= used[:, None] & used & (owner[:, None] == owner)
    duplicates = int(np.tril(is_close, -1).any(axis=1).sum())

    entropy = special.entr(attention).sum(axis=-1).reshape(len(data), -1).mean(axis=1)
    losses = data.loss(own)
    wrong = data.mistakes(own) > 0 if data.has_classes else losses > np.quantile(losses, 0.75)
    words = ("right", "wrong") if data.has_classes else ("better-fitted", "worst-fitted")
    figures = {"atoms": count, "atoms in use": used.sum(), "duplicate atoms": duplicates}
    answer = f"{used.sum()} of {count} atoms are in use, and {duplicates} of those repeat another."
    for word, rows in zip(words, (~wrong, wrong), strict=True):
        if rows.any():
            figures[f"attention entropy on {word} rows"] = entropy[rows].mean()
            answer += f" Attention entropy on {word} rows is {entropy[rows].mean():.2f} nats."
    status, lead, advice = "ok", "Yes.", "Read the atoms with `plot_dictionary`."
    if used.sum() <= max(1, count // 4):
        status, lead = "caution", "Attention has gathered on few atoms."
        advice = (
            "Ignore the unused atoms. If you expect more regimes, raise the encoder's `balance` or"
            " lower the learning rate."
        )
    elif duplicates >= used.sum() / 3:
        lead = "It is larger than it needs to be."
        advice = (
            f"Count duplicates as one regime. About {used.sum() - duplicates + 2} atoms would be"
            " easier to read."
        )
    return [Finding("Is the dictionary healthy?", status, f"{lead} {answer}", advice, figures)]


def _leak_finding(data: Observations) -> tuple[Finding, list[str]]:
    found = _leaks.find(data)
    ranked = sorted(found, key=lambda name: -found[name][0])
    suspects = [name for name in ranked if found[name][1]]
    top = (suspects or ranked)[0]
    figures = {"variance explained by the best single attribute": found[ranked[0]][0]}
    answer = f"Alone, {top!r} explains {found[top][0]:.0%} of the outcome's variance."
    question = "Does one attribute give the outcome away?"
    if not suspects:
        advice = (
            "Still confirm that each attribute is known before the outcome: weaker leaks pass this"
            " check."
        )
        return (
            Finding(question, "ok", f"No. {answer} No attribute explains more.", advice, figures),
            [],
        )
    advice = (
        "Find out when these were recorded. Drop any that was not known before the outcome, and"
        " train again."
    )
    return (
        Finding(
            question, "problem", f"Possibly: {_checks.listing(suspects)}. {answer}", advice, figures
        ),
        suspects,
    )
