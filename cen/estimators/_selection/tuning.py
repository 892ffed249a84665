"""Every choice in the estimators' fit that is no mathematics. docs/method.md has the equations."""

import dataclasses


@dataclasses.dataclass(kw_only=True)
class Tuning:
    # Priors. A variance is in units of the dispersion, for a standardised column.
    shrinkage: float = 4.0  # a shared weight shrinks by at most this times (columns / rows)²
    flat_variance: float = 1e4  # for what is unpenalised: it keeps separated weights finite
    many_levels: int = 20  # a column with more gets a variance of its own, as a random effect
    baseline_variance: float = 9.0  # of the log baseline hazard around the crude rates
    timed_variance: float = 4.0  # the most, for a weight that must change with time
    term_variance: float = 400.0  # the most, for a curve on the scale of logs or log-odds
    step_penalty: float = 0.15  # on a curve's first differences, beside 1 on its second
    step_rows: int = 20  # the fewest on each side of a step
    step_test: float = 7.35  # χ² below the best, where a step may as well lie: a 95% region
    rank_correlation: float = 0.9  # of a column with its ranks, below which it counts as skewed
    first_variance: float = 10.0  # of the weak curves, over the noise of one weight
    laplace: float = 0.1  # degrees of freedom over information, from which classes' priors are
    widening: float = 2.5  # tried so many times as wide,
    widenings: int = 5
    clear_gain: float = 0.02  # and kept if the left-out loss falls by this share
    confounding: float = 10.0  # times its variance in the model of a treatment, at the least
    arm_variance: float = 0.1  # the least, for the curves of a confounder that is a modifier too

    # Which terms are admitted. Evidence is a log Bayes factor.
    threshold: float = 2.0  # for a lone candidate: a Bayes factor of about 7
    single_threshold: float = 1.2  # one coefficient's evidence has a lighter tail
    multiplicity: float = 0.8  # times the log of the candidates for each term that is in use
    wald_error: float = 1.5  # times Wald's figure for the loss of dropping, beyond which we refit
    negligible: float = 2e-5  # of all evidence so far, for each coefficient: this only saves time
    screening: float = 0.6  # of the threshold, which a term's score test must reach
    rounds: int = 8
    round_coefficients: int = 300  # a round adds so many, or this share of those in use:
    round_growth: float = 0.6
    size_handicap: float = 50.0  # terms enter by their evidence over sqrt(this + coefficients)

    # Limits of time and memory.
    bins: tuple[int, ...] = (512, 64, 20)  # a column's, to screen a term of 1, 2 or 3 columns
    treatment_outputs: int = 4  # numbers or levels, whose confounders are searched for
    paired_columns: int = 60
    term_coefficients: int = 1100
    curve_coefficients: int = 100  # beyond so many, a weight's curves get a coarse basis
    coefficients: int = 2400
    fewest_coefficients: int = 600
    long_table: int = 20_000  # rows, from which sums may go by cells of distinct values
    work: float = 1e12  # rows times squared coefficients
    leveraged_coefficients: int = 400  # beyond, or with groups, the search takes the mean leverage

    # Intervals.
    doubtful_coefficients: int = 250  # of terms that were nearly kept
    uneven_noise: float = 3.5  # standard errors, at which the sandwich takes over
    overdispersion: float = 1.5  # likewise, for counts that vary more than Poisson's
    sandwich_floor: float = 0.25  # of the likelihood's variance
    ample_dof: float = 60.0  # Student's t is then within 2% of the normal
    weak_contrasts: int = 60  # that are stored, or examined for skew
    quadratic_reach: float = 0.5  # of the scores, in one standard error
    skew: float = 0.25  # the log ratio of the likelihood roots on both sides
    profiles: int = 8
    separation: float = 5.0  # one side of an interval is so much longer, if only the prior ends it
    contradiction: float = 3.0  # standard errors against a sign

    # The network.
    rows_to_add: int = 500  # below this, a network does not find what the curves missed
    rows_to_train: int = 50  # below this, validation could not show that a context helps
    material: float = 0.005  # of what the curves explain or leave: less is not worth a glass box
    folds: int = 8  # each member holds out one, or of a long table
    held_rows: int = 4000  # about so many rows
    sparsity: float = 0.005  # the L1 penalty on the context's columns, times sqrt(rows)
    epoch_steps: int = 40  # at the least
    patience: int = 15  # epochs without a gain, before the learning rate is first cut
    rate_cuts: int = 2


TUNING = Tuning()
