"""Does the context add anything, and is the dictionary in use?"""

import numpy as np
from scipy import special

from cen._types import Array
from cen.analysis._diagnosis import Finding, references
from cen.analysis._diagnosis.observations import Observations
from cen.analysis._diagnosis.shares import Split

NEGLIGIBLE = 0.02  # a share of the score's variation
_MATERIAL = 0.05  # a share of one linear model's skill or error


def check_context(
    data: Observations,
    own: Array,
    nothing: Array,
    has_shared_weights: bool,
    split: Split | None,
    rng: np.random.Generator,
) -> Finding:
    """Checks the context's worth. `nothing` is each observation's error with no information."""
    at_mean = data.parts.with_mean_codes() if split is None else split.with_global_weights(False)
    plain, name = references.global_model(data, at_mean, rng), data.family.wording.score
    ours, theirs = data.score(own), data.score(plain)
    figures = {f"{name} of one global model": theirs, "gain over one global model": ours - theirs}
    answer = (
        f"The model's {name} is {data.show(ours)}, and one linear model for all rows reaches "
        f"{data.show(theirs)} (with only these rows to learn from, that may be an underestimate). "
        f"{data.compare(own, plain)}"
    )
    own_errors, errors = data.error(own), data.error(plain)
    lost, verdict = own_errors - errors, ""
    is_unused = split is not None and split.shares()[1:].sum() < NEGLIGIBLE
    if has_shared_weights:
        status, lead = "ok", f"{data.parts.note or 'No: all rows share one model'}."
        advice = "Row-specific weights would need more data or a richer context."
        if data.is_clear(own_errors - errors) and errors.mean() < 0.8 * own_errors.mean():
            status = "caution"
            lead = "No, but the shared weights do worse than ones fitted afresh to these rows."
            advice = "Fit again on more rows, or check that these rows are like the training rows."
    elif data.is_clear(lost) and lost.mean() > _MATERIAL * (nothing - errors).mean() > 0:
        status, lead = "problem", "No: the model clearly loses to one linear model."
        advice = (
            "Stop training earlier, on validation rows, or give the network less capacity. Or use "
            "the global model, which is `DictionaryEncoder(1)` or an estimator's `context=[]`."
        )
        verdict = "Do not use this model: one linear model for all rows predicts clearly better."
    elif is_unused and own_errors.mean() > (1 - _MATERIAL) * errors.mean():
        status, lead = "ok", "No: the model hardly uses it."
        advice = "Read the global weights, which hold for every row. The network can go."
    elif data.is_clear(-lost):
        status, lead = "ok", "Yes."
        advice = "See how weights change with `plot_weight_against` or `plot_weight_distribution`."
        if data.parts.place_shape:
            advice = "Read the evidence with `highlight`, `plot_neighbourhoods` or `plot_overlay`."
    else:
        status, lead = "caution", "No: it does not clearly improve the predictions."
        advice = (
            "Differences between rows' weights may be noise. Prefer the global model, which is "
            "`DictionaryEncoder(1)` or an estimator's `context=[]`, or check them with `stability`."
        )
    return Finding("Does the context matter?", status, f"{lead} {answer}", advice, figures, verdict)


def check_dictionary(data: Observations, own: Array) -> list[Finding]:
    parts, count = data.parts, len(data.parts.atoms)
    if not parts.traits.is_convex or count == 1 or parts.place_shape:
        return []
    attention = data.parts.flat(parts.aligned_codes())
    used = attention.reshape(-1, count).mean(axis=0) > 0.1 / count
    sample = data.parts.flat(parts.attributes)[:500]
    effects = np.einsum("nd,kdu->knu", sample, parts.atoms) + parts.atom_bias[:, None]
    effects = parts.family.centre(effects).reshape(count, -1).astype(float)
    gram = effects @ effects.T
    sizes = np.diag(gram)
    is_close = sizes[:, None] + sizes - 2 * gram <= 0.01 * np.maximum(sizes[:, None], sizes)
    owner = np.arange(count) * parts.members // count  # members are expected to find the same atoms
    is_close &= used[:, None] & used & (owner[:, None] == owner)
    duplicates = int(np.tril(is_close, -1).any(axis=1).sum())

    entropy = special.entr(attention).sum(axis=-1).reshape(len(data), -1).mean(axis=1)
    wrong, words = data.mistakes(own) > 0, ("right", "wrong")
    if not data.family.has_classes:
        wrong = data.error(own) > np.quantile(data.error(own), 0.75)
        words = ("better-fitted", "worst-fitted")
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
