"""Runs the search, and says how sure its result is."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, stats

from cen._additive.bases import Basis, Column
from cen._additive.model import Additive
from cen._additive.terms import Term
from cen._families import resolve
from cen._types import Array
from cen.estimators._selection import cells, monotone, profiles, robust, weak
from cen.estimators._selection.candidates import Candidates, Role
from cen.estimators._selection.evidence import Quadratic
from cen.estimators._selection.likelihood import Likelihood, Sample
from cen.estimators._selection.marginals import LINE
from cen.estimators._selection.search import Search
from cen.estimators._selection.tuning import TUNING

MAX_SHARED = 4000  # encoded attributes times outputs
TIME = "time"
WEAK = "weak curves of all columns"
UNSEARCHED = "not searched: interactions of the weakest"


class InteractionTest(NamedTuple):
    """The test of whether `modifier` changes the effect of `attribute`."""

    attribute: str
    modifier: str
    directions: tuple[int, ...]  # of the scores
    p_value: float  # corrected by Bonferroni's rule
    is_kept: bool


class TermTest(NamedTuple):
    """A line of `selection_`."""

    term: str
    evidence: float
    needed: float
    is_kept: bool


class Findings(NamedTuple):
    """What the fit tested."""

    terms: list[TermTest]
    modifiers: list[InteractionTest]
    optimism: float = 0.0  # how much higher a new row's loss is than a training row's
    gain: float | None = None  # how much more than the curves a network explains, as a share


def count_shared(roles: Sequence[Role], sample: Sample) -> int:
    directions = sample.family.directions(np.zeros(sample.outputs))
    width = sum(len(role.scales) for role in roles if role.is_attribute)
    return width * directions.count_main()


def fit(
    values: Array, roles: Sequence[Role], sample: Sample, verbose: bool = False
) -> tuple[Additive, Findings, list[str]]:
    """Fits an additive model to (rows, encoded values) of columns in the order of `roles`.

    It also returns the columns whose signs the data contradict.
    """
    likelihood = Likelihood(values, sample)
    candidates = Candidates(
        roles, likelihood.values, likelihood.sample.counts, likelihood.directions
    )
    with cells.own_threads(candidates.marginals, likelihood.rows):
        return _fit(Search(likelihood, candidates), verbose)


def _fit(search: Search, verbose: bool) -> tuple[Additive, Findings, list[str]]:
    likelihood, sample = search.likelihood, search.likelihood.sample
    search.run(verbose)
    if confounders := _confounders(search):
        search.adjust_for(confounders)
    search, evidence, needed = weak.with_weak_curves(search)
    search.finish()
    search = weak.relaxed(search)
    wider = search.with_terms(_borderline_terms(search))
    coefficients = wider.centre
    is_robust = robust.is_certain(likelihood) or (
        robust.is_needed(likelihood)
        and robust.is_noise_uneven(likelihood, search.model, search.scores)
    )
    covariance = _covariance(search, wider, is_robust)
    dof = np.inf
    if sample.groups is not None:
        dof = float(sample.groups.max())
    elif sample.family.has_dispersion:
        dof = max(likelihood.size - search.model.edf.sum() / likelihood.width, 1)
    attributes = {c: role.position for c, role in search.candidates.roles.items() if c.priority}
    model = Additive(
        attributes=tuple(sorted(attributes, key=attributes.__getitem__)),
        terms=tuple(wider.terms),
        coefficients=coefficients,
        directions=likelihood.directions.matrix,
        start=likelihood.start,
        covariance=covariance.astype("float32") if len(covariance) > 600 else covariance,
        dof=dof,
        weak=profiles.find(search, wider, covariance, is_robust),
        partners=_partners(likelihood, wider.terms),
    )
    optimism = float(search.model.edf @ search.model.scales / likelihood.size)
    lines = _describe(search)
    if evidence > needed:
        lines.insert(sum(line.is_kept for line in lines), TermTest(WEAK, evidence, needed, True))
    findings = Findings(lines, _test_modifiers(search, dof), optimism)
    return model, findings, monotone.contradicted(wider, search.candidates, covariance)


def _confounders(search: Search) -> dict[tuple[Basis, ...], float]:
    """The curves and surfaces that predict a treatment, for Belloni et al.'s double selection."""
    candidates, values = search.candidates, search.likelihood.values
    treatments = [c for c in candidates.attributes if candidates.roles[c].is_treatment]
    if not treatments or set(candidates.context) <= set(treatments):
        return {}
    lines = np.vstack([candidates.basis(column, LINE).at(values) for column in treatments])
    rows = search.likelihood.rows
    sample = dataclasses.replace(
        search.likelihood.sample,
        family=resolve("linear"),
        targets=stats.zscore(lines[: TUNING.treatment_outputs].T),
        offset=np.zeros((rows, 1)),
        precision=np.ones(rows),
    )
    likelihood = Likelihood(values.T, sample)
    own = Search(likelihood, candidates.of_covariates(likelihood.directions))
    own.run()
    priors = own.model.priors.items()
    found = {t.bases: TUNING.confounding * one.variance for t, one in priors if one.is_optional}
    # The arms differ in such a column, so a straight line where its effect bends biases the mean.
    predicting = (t for t, _ in priors if own.model.evidence([t]) > TUNING.threshold)
    confounding = {column for term in predicting for column in term.columns}
    for term in search.model.terms:
        for pair in itertools.permutations((basis.column for basis in term.bases), 2):
            if pair[0] in treatments and pair[1] in confounding:
                found = dict.fromkeys(candidates.in_each_arm(*pair), TUNING.arm_variance) | found
    return found


def _borderline_terms(search: Search) -> dict[Term, float]:
    """The terms that came closest to being kept. The intervals allow for them."""
    score_tests = search.score_tests
    ranked = sorted(
        (term for term in score_tests if term not in search.model.priors),
        key=lambda t: search.threshold(t) - score_tests[t].evidence,
    )
    chosen, places, room = {}, set(), min(TUNING.doubtful_coefficients, search.size)
    for term in ranked:
        if term.size <= room and (term.columns, term.directions) not in places:
            chosen[term], room = score_tests[term].variance, room - term.size
            places.add((term.columns, term.directions))
    return chosen


def _covariance(search: Search, wider: Quadratic, is_robust: bool) -> Array:
    likelihood, inverse, scores = search.likelihood, wider.covariance, search.scores
    if is_robust:
        middle = robust.meat(likelihood, wider, scores) + np.diag(wider.scales / wider.variances)
        if not likelihood.family.has_dispersion:
            middle = robust.floored(middle, wider)
        covariance = inverse @ middle @ inverse
    else:
        spreads = np.sqrt(wider.dispersion[wider.direction])
        covariance = inverse * spreads * spreads[:, None]
    # The estimates would move if the doubtful terms were kept, or the variances were others.
    moves = [wider.mean - np.pad(search.model.mean, (0, len(inverse) - len(search.model.mean)))]
    for term, prior in search.model.priors.items():
        if prior.is_optional:
            place = wider.places[term]
            spread = np.sqrt(2 / max(np.square(wider.edf[place]).sum(), 0.5))  # of its log
            moves.append(inverse[:, place] @ wider.mean[place] / prior.variance * spread)
    return covariance + np.transpose(moves) @ moves


def _partners(likelihood: Likelihood, terms: Sequence[Term]) -> dict[int, list[Array]]:
    shares, result = likelihood.sample.counts / likelihood.sample.counts.sum(), {}
    for number, term in enumerate(terms):
        if len(term.bases) == 3:
            result[number] = [
                np.sum([(at(a) * shares[rows]) @ at(b).T for rows, at in likelihood.chunks()], 0)
                for a, b in list(itertools.combinations(term.bases, 2))[::-1]
            ]
    return result


def _describe(search: Search) -> list[TermTest]:
    """The best term that was tried for each set of columns."""
    best: dict[str, tuple[bool, float, float]] = {}
    for term, evidence in search.evidence.items():
        names = [column.name for column in sorted(term.columns, key=lambda column: column.start)]
        name = " and ".join(names + [TIME] * search.candidates.tier(term).is_timed)
        # A step's evidence allows for the choice of its place.
        cost = TUNING.multiplicity * np.log(search.candidates.count_positions(term))
        line = (term in search.model.priors, evidence - cost, search.thresholds[term] - cost)
        best[name] = max(best.get(name, line), line)
    ranked = sorted(best.items(), key=lambda item: item[1], reverse=True)
    lines = [TermTest(name, evidence, needed, kept) for name, (kept, evidence, needed) in ranked]
    if count := search.candidates.unpaired * bool(search.candidates.modifiers):
        lines.append(TermTest(f"{UNSEARCHED} {count} columns", np.nan, np.nan, False))
    return lines


def _test_modifiers(search: Search, dof: float) -> list[InteractionTest]:
    """Tests each pair of columns, and each weight against time, with Bonferroni's correction.

    The pairs that hold a treatment have half of the error rate to themselves.
    """
    model, candidates = search.model, search.candidates
    directions = candidates.directions
    pairs: dict[Any, list[Term]] = {}
    for term in dict.fromkeys([*model.terms, *search.score_tests]):
        columns: list[Column | None] = sorted(term.columns, key=lambda column: column.start)  # type: ignore[union-attr]
        is_timed = term.directions in directions.timed
        if len(columns) == 3 and term not in model.priors:
            continue
        for pair in itertools.combinations(columns + [None] * is_timed, 2):
            if any(column is not None and column.priority for column in pair):
                group = (directions.timed if is_timed else directions.main).index(term.directions)
                pairs.setdefault((*pair, group), []).append(term)
    treated = {key for key in pairs if any(c and candidates.roles[c].is_treatment for c in key[:2])}
    families = bool(treated) + (len(treated) < len(pairs))
    result = []
    for key, terms in pairs.items():
        if kept := [term for term in terms if term in model.priors]:
            p_value = p_of_evidence(model.evidence(kept), [t.size for t in kept], dof)
        else:
            # A term that was fitted has had its noise measured, so it overrules a score test.
            found = {t: search.evidence[t] for t in terms if t in search.evidence}
            # A score test alone overstates what correlated columns add, so it can prove nothing.
            found = found or {
                t: min(search.score_tests[t].evidence, TUNING.screening * search.threshold(t))
                for t in terms
            }
            p_value = min(p_of_evidence(evidence, [t.size], dof) for t, evidence in found.items())
        tested = len(treated) if key in treated else len(pairs) - len(treated)
        p_value = min(1.0, p_value * tested * families * min(len(terms), 2))
        for first, second in (key[:2], key[1::-1]):
            if first is not None and first.priority:
                other = TIME if second is None else second.name
                result.append(
                    InteractionTest(first.name, other, directions.main[key[2]], p_value, bool(kept))
                )
    return result


def p_of_evidence(evidence: float, sizes: Sequence[int], dof: float) -> float:
    """The probability of so much evidence for terms of these sizes, if the truth lacks them."""
    if evidence <= 0:
        return 1.0
    dof = min(dof, 1e8)
    if sum(sizes) == 1:  # the evidence is a function of the z-score alone
        square = optimize.brentq(lambda z2: z2 - 1 - np.log(z2) - 2 * evidence, 1, 9 + 4 * evidence)
        return float(stats.f.sf(square, 1, dof))
    # A variance's likelihood-ratio test has its null value on the boundary.
    return float(stats.f.sf(2 * evidence / len(sizes), len(sizes), dof) / 2)
