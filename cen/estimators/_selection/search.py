"""Fits the shared weights, then adds terms in rounds for as long as the evidence supports them."""

import collections
import copy
import dataclasses

import numpy as np

from cen import _progress
from cen._additive.bases import Basis, Column
from cen._additive.terms import Term
from cen._types import Array
from cen.estimators._selection import monotone, robust
from cen.estimators._selection.candidates import Candidates, Tier
from cen.estimators._selection.evidence import Prior, Quadratic
from cen.estimators._selection.likelihood import Likelihood
from cen.estimators._selection.marginals import LINE
from cen.estimators._selection.robust import Grouping
from cen.estimators._selection.screening import ScoreTest, screen
from cen.estimators._selection.tuning import TUNING


class Search:
    """Holds the terms in use with their priors, as `model`, and the rows' current scores."""

    model: Quadratic

    def __init__(self, likelihood: Likelihood, candidates: Candidates) -> None:
        self.likelihood, self.candidates = likelihood, candidates
        likelihood.marginals = candidates.marginals
        self._grouping = Grouping(likelihood, self.candidates.roles)
        self.scores = np.zeros((likelihood.width, likelihood.rows))
        self.score_tests: dict[Term, ScoreTest] = {}  # of the terms that are not in use
        self.evidence: dict[Term, float] = {}  # of all that were tried
        self.thresholds: dict[Term, float] = {}  # that they were last held to
        self._tested: collections.Counter[Tier] = collections.Counter()
        self._anchor = self.scores  # at which the Gram matrix was taken
        self._anchored = likelihood.curvatures(self.scores)
        self._information = self._anchored @ likelihood.sample.row_weights
        # A count of many events says as much as the rows that were summed to it.
        self.size = likelihood.size
        if not likelihood.family.has_dispersion:
            self.size = max(self.size, 2 * self._information.max())
        self._total = np.ones(likelihood.width)  # the noise of a model that explains nothing
        if likelihood.family.has_dispersion:
            self._total = np.maximum(self._squares(self.scores) / likelihood.size, 1e-30)
        self._first_loss = likelihood.loss(self.scores)
        priors = self._shared_priors()
        self.coefficients = np.zeros(sum(term.size for term in priors))
        self._expand(priors, likelihood.gram(list(priors), self.scores), self._total)
        self.settle()
        limit = min(TUNING.coefficients, (TUNING.work / likelihood.size) ** 0.5)
        limit = min(max(limit, TUNING.fewest_coefficients), 30 + 1.5 * self.size)
        self._limit, self.negligible = limit + len(self.coefficients), 0.0

    @property
    def room(self) -> float:
        """How many more coefficients the time allows, and the rows."""
        return self._limit - len(self.coefficients)

    def unit(self, term: Term) -> float:
        """The noise of a standardised column's weight, in a term's direction."""
        return 1 / max(self._information[term.directions[0]], 1e-6)

    def _shared_priors(self) -> dict[Term, Prior]:
        likelihood, directions = self.likelihood, self.likelihood.directions
        lines = [self.candidates.basis(column, LINE) for column in self.candidates.attributes]
        is_random = {
            line: not line.column.is_numeric and len(line) >= TUNING.many_levels for line in lines
        }
        priors, has_dispersion = {}, likelihood.family.has_dispersion
        for group in directions.main:
            information = max(self._information[list(group)].mean(), 1e-6)
            # Of a class or an event, only about the rarer outcome's rows count.
            rows = likelihood.size if has_dispersion else 2 * information
            crowding = max(sum(len(line) for line in lines if not is_random[line]), 1) / rows
            most = 1e11 / information  # beyond this, rounding errors would show
            floor = min(1 / (TUNING.shrinkage * crowding**2 * information), most)
            flat = most if has_dispersion else min(max(floor, TUNING.flat_variance), most)
            # From a weak prior, so as to find effects that only a difference of columns shows.
            first = flat if crowding < 0.5 and has_dispersion else floor
            priors[Term((), group)] = Prior(flat, flat, flat, None)
            for line in lines:
                term = Term((line,), group)
                if self.candidates.roles[line.column].is_treatment:
                    priors[term] = Prior(flat, flat, flat, None)
                elif is_random[line]:
                    unit = len(line) / information  # the noise of one level's mean
                    priors[term] = Prior(unit, 0.01 * unit, max(flat, unit), term, is_random=True)
                else:
                    priors[term] = Prior(first, floor, flat, group)
        for group in directions.timed if directions.is_always_timed else ():
            floor = 1 / max(self._information[group[0]], 1e-6)
            for term in (Term((line,), group) for line in lines):
                priors[term] = Prior(floor, floor, max(floor, TUNING.timed_variance), term)
        others = set(range(likelihood.width)).difference(*directions.main)
        if others:  # the baseline's course in time
            fixed = TUNING.baseline_variance
            priors[Term((), tuple(sorted(others)))] = Prior(fixed, fixed, fixed, None)
        return priors

    def run(self, verbose: bool = False) -> None:
        curves, pairs = self.candidates.curves(), []
        for number in _progress.track(range(TUNING.rounds), None, "Searching", "round", verbose):
            if number == 1:
                pairs = self.candidates.pairs(self.strongest())
            self._screen([*curves, *pairs, *self.candidates.refinements(self.model.terms)])
            chosen = self._choose(self.room)
            before = self._gain()
            if chosen:
                self._try(chosen)
            if number and self._gain() - before <= 1:
                break

    def adjust_for(self, confounders: dict[tuple[Basis, ...], float]) -> None:
        """Adds products of bases whatever their evidence, each with a least prior variance.

        Those are given in units of the noise of one row.
        """
        floors = {
            Term(bases, group): floor * self.likelihood.size / self._information[group[0]]
            for bases, floor in confounders.items()
            for group in self.likelihood.directions.main
        }
        self.add({t: v for t, v in floors.items() if t not in self.model.priors})
        for term, floor in floors.items():
            prior = self.model.priors[term]
            prior.floor = min(floor, prior.ceiling)
            prior.variance = max(prior.variance, prior.floor)
        self.model.solve()
        self.evidence |= {term: self.model.evidence([term]) for term in floors}
        self.thresholds |= dict.fromkeys(floors, -np.inf)

    def _gain(self) -> float:
        """The log-likelihood that the model has gained on its start."""
        if self.likelihood.family.has_dispersion:
            return float(
                self.likelihood.size * np.log(self._total / self.model.dispersion).sum() / 2
            )
        return self._first_loss - self.likelihood.loss(self.scores)

    def finish(self) -> None:
        self._grouping.measure(self.scores)
        self.settle()
        self._converge()

    def _converge(self) -> None:
        self._descend(1e-6, is_final=True)
        self._expand_here(1e-12)  # a rare level adds nothing to the drift, and has an error too

    def threshold(self, term: Term) -> float:
        """The evidence that a term must have. It falls as more of its tier turn out real."""
        tier = self.candidates.tier(term)
        tested = max(self._tested[tier] / (1 + self._found[tier]), 1)
        needed = TUNING.single_threshold if term.size == 1 else TUNING.threshold
        needed += TUNING.multiplicity * np.log(tested * self.candidates.count_positions(term))
        return float(max(needed, self.negligible * term.size * (not tier.has_treatment)))

    def strongest(self) -> list[Column]:
        model = self.model
        signal = model.mean**2 * np.diag(model.gram) / model.scales
        sizes: collections.Counter[Column] = collections.Counter()
        for term in model.terms:
            sizes.update(dict.fromkeys(term.columns, signal[model.places[term]].sum()))
        return [column for column, _ in sizes.most_common()]

    def _screen(self, terms: list[Term]) -> None:
        likelihood, tier = self.likelihood, self.candidates.tier
        derivatives = np.array([likelihood.slopes(self.scores), likelihood.curvatures(self.scores)])
        derivatives *= likelihood.sample.row_weights
        terms = terms + self.candidates.steps(derivatives, self.model.dispersion)
        self._grouping.measure(self.scores)
        self._tested = collections.Counter(one[0] for one in {(tier(t), _place(t)) for t in terms})
        self.negligible = TUNING.negligible * self._gain()
        used = {(tier(t), _place(t)) for t, prior in self.model.priors.items() if prior.is_optional}
        self._found = collections.Counter(one[0] for one in used)
        largest = 5 + self.size / 3
        untried = [
            t for t in dict.fromkeys(terms) if t not in self.model.priors and t.size < largest
        ]
        self.score_tests = screen(self.candidates.marginals, untried, derivatives, self._noise_of)

    def _noise_of(self, term: Term) -> float:
        return float(self.model.dispersion[term.directions[0]] * self._expected_design_effect(term))

    def _expected_design_effect(self, term: Term) -> float:
        """A term's design effect until it is measured: its groups', or else the intercept's."""
        is_grouped = self.likelihood.sample.groups is not None
        return self._grouping.design_effect(term) if is_grouped else self.design_effect

    def _choose(self, room: float) -> list[Term]:
        """The best term for each set of columns. Large terms wait while small ones promise more."""
        hopeful = [
            term
            for term, (evidence, *_) in self.score_tests.items()
            if evidence > TUNING.screening * self.threshold(term) and term not in self.evidence
        ]
        hopeful.sort(
            key=lambda t: -self.score_tests[t].evidence / (TUNING.size_handicap + t.size) ** 0.5
        )
        steps = [term for term in hopeful if term.is_step]
        hopeful = [term for term in hopeful if not term.is_step]
        chosen, places = [], set()
        allowance = max(TUNING.round_coefficients, TUNING.round_growth * len(self.coefficients))
        for term in hopeful:
            if _place(term) not in places and term.size <= room and allowance > 0:
                chosen.append(term)
                places.add(_place(term))
                room, allowance = room - term.size, allowance - term.size
        # A plain product goes in beside any surface, and a step beside any curve, which it may
        # turn out to replace.
        straight = (t for t in self.score_tests if all(basis.is_linear for basis in t.bases))
        products = [t for t in straight if t.shape[1:] == (1, 1) and _place(t) in places]
        return list(dict.fromkeys(chosen + products + steps))

    @property
    def design_effect(self) -> float:
        """The design effect of the intercept."""
        return next(iter(self.model.priors.values())).design_effect

    def with_terms(self, variances: dict[Term, float]) -> Quadratic:
        """The model with more terms, whose coefficients start at zero."""
        priors = {term: dataclasses.replace(prior) for term, prior in self.model.priors.items()}
        for term, variance in variances.items():
            design_effect = self._expected_design_effect(term)
            ceiling = 1e9 * self.unit(term)
            if not self.likelihood.family.has_dispersion:
                ceiling = min(ceiling, TUNING.term_variance)
            variance = min(variance, ceiling)
            priors[term] = Prior(
                variance, 1e-4 * variance, ceiling, term, True, design_effect=design_effect
            )
        gram = self.likelihood.gram(list(priors), self._anchor, self.model.gram)
        centre = np.pad(self.coefficients, (0, len(gram) - len(self.coefficients)))
        return self._quadratic(priors, gram, centre, self.model.dispersion)

    def add(self, variances: dict[Term, float]) -> None:
        self.model = self.with_terms(variances)
        self.coefficients = self.model.centre

    def widened(self, factor: float) -> "Search":
        """A copy that is fitted with larger prior variances."""
        result = copy.copy(self)
        result.add({})
        for prior in result.model.priors.values():
            prior.variance = min(factor * prior.variance, prior.ceiling)
        result.model.solve()
        result._converge()
        return result

    def _try(self, terms: list[Term]) -> None:
        self.add({term: self.score_tests[term].variance for term in terms})
        self.settle()
        full = copy.copy(self)
        if has_classes := self.likelihood.family.has_classes:
            full.model = dataclasses.replace(self.model)
        self.evidence |= (found := self.model.prune(self.threshold))
        self.thresholds |= {term: self.threshold(term) for term in found}
        if dropped := [term for term in found if term not in self.model.priors]:
            self._move_to_centre()
        self._descend(0.1)
        if has_classes and dropped:
            wald = full.model.evidence(dropped) - full.model.occam(dropped)
            if self._loss_against(full, dropped) > TUNING.wald_error * wald + TUNING.threshold:
                vars(self).update(vars(full._pruned_by_refitting(dropped)))

    def _pruned_by_refitting(self, doubtful: list[Term]) -> "Search":
        """Judges these terms by the likelihood ratio, the weakest first.

        Wald's statistic vanishes for a term that separates the classes (Hauck and Donner 1977).
        """
        search = self
        search._descend(0.1)
        for term in sorted(doubtful, key=lambda one: self.evidence[one] - self.thresholds[one]):
            trial = copy.copy(search)
            trial.model = search.model.without(term)
            trial._move_to_centre()
            trial._expand_here(0.15)
            trial._descend(0.1)
            self.evidence[term] = trial._loss_against(search, [term]) + search.model.occam([term])
            search = trial if self.evidence[term] < self.thresholds[term] else search
        return search

    def _loss_against(self, full: "Search", dropped: list[Term]) -> float:
        """How much higher the penalised loss is here, over these terms' design effect."""
        own, other = (one.objective(0 * one.coefficients, 0 * one.scores) for one in (self, full))
        return (own - other) / min(full.model.priors[term].design_effect for term in dropped)

    def _move_to_centre(self) -> None:
        self.coefficients = self.model.centre
        self.scores = self.likelihood.scores(self.model.terms, self.coefficients)

    def _squares(self, scores: Array) -> Array:
        likelihood = self.likelihood
        squares = likelihood.slopes(scores) ** 2 / likelihood.curvatures(scores)
        return squares @ likelihood.sample.row_weights

    def _quadratic(
        self, priors: dict[Term, Prior], gram: Array, centre: Array, noise: Array
    ) -> Quadratic:
        likelihood = self.likelihood
        has_dispersion = likelihood.family.has_dispersion
        return Quadratic(
            priors=priors,
            gram=gram,
            centre=centre,
            gradient=likelihood.gradient(list(priors), likelihood.slopes(self.scores)),
            dispersion=noise,
            residuals=(self._squares(self.scores), likelihood.size) if has_dispersion else None,
            least_dispersion=1e-12 * self._total,
        )

    def _expand(self, priors: dict[Term, Prior], gram: Array, noise: Array) -> None:
        self.model = self._quadratic(priors, gram, self.coefficients, noise)

    def _expand_here(self, max_drift: float) -> None:
        """Expands the loss around the current scores. An old Gram matrix is often good enough."""
        likelihood, gram = self.likelihood, self.model.gram
        now, row_weights = likelihood.curvatures(self.scores), likelihood.sample.row_weights
        drift = (np.abs(now - self._anchored) @ row_weights / (now @ row_weights)).max()
        if drift > max_drift:
            self._anchor, self._anchored = self.scores, now
            gram = likelihood.gram(self.model.terms, self.scores)
        if not likelihood.family.is_identity:  # whose loss is quadratic everywhere
            self._expand(self.model.priors, gram, self.model.dispersion)

    def settle(self) -> None:
        """Sets the coefficients and the priors in turns, until neither moves the other much."""
        is_quadratic = self.likelihood.family.is_identity
        for number in range(8):
            self._descend(0.5)
            if number < 2:
                self._measure_design_effects()
            # Far from its centre the quadratic model is wrong, and would inflate the variances.
            self.model.tune(np.inf if is_quadratic else 10)
            if (number or (is_quadratic and len(self.coefficients) > 600)) and (
                is_quadratic or self._expected_fall(self.model.mean) < 1
            ):
                break

    def _expected_fall(self, target: Array) -> float:
        """How far the objective should fall on the way to the posterior's mean, in nats."""
        model, step = self.model, target - self.coefficients
        return float(
            step @ (model.gram @ step + step / model.variances) / 2 / model.dispersion.min()
        )

    def _measure_design_effects(self) -> None:
        if robust.is_needed(self.likelihood):
            found = robust.design_effect(self.likelihood, self.model, self.scores)
            for (term, prior), design_effect in zip(self.model.priors.items(), found, strict=True):
                if not prior.is_random:
                    prior.design_effect = max(
                        float(design_effect), self._grouping.design_effect(term)
                    )

    def _descend(self, tolerance: float, is_final: bool = False) -> None:
        """Newton's method, with halved steps where a whole one would raise the objective."""
        for number in range(40):
            model = self.model
            target = monotone.project(model, self.candidates) if is_final else model.mean
            expected, step = self._expected_fall(target), target - self.coefficients
            # The step that brings the signs in must be whole.
            is_forced = not number and target is not model.mean
            if expected < tolerance and not is_forced and (number or not is_final):
                break
            moved = self.likelihood.scores(model.terms, step)
            before, share = self.objective(0 * step, 0 * moved), 1.0
            while not (fall := before - self.objective(share * step, share * moved)) >= 0:
                if is_forced or share < 1e-9:
                    break
                share /= 2
            self.coefficients = self.coefficients + share * step
            self.scores = self.scores + share * moved
            is_surprise = (
                expected > 0.01 and not 0.5 < fall / model.dispersion.min() / expected < 1.5
            )
            self._expand_here(1e-3 if is_surprise or (is_final and not number) else 0.15)
            if share < 1e-9:
                break

    def objective(self, step: Array, moved: Array) -> float:
        """The penalised loss after a step of the coefficients, which moves the scores so."""
        penalty = np.sum((self.coefficients + step) ** 2 / self.model.variances) / 2
        return self.likelihood.loss(self.scores + moved) + float(penalty)


def _place(term: Term) -> tuple[frozenset[Column], tuple[int, ...]]:
    return term.columns, term.directions
