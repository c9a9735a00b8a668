"""The constants that decide which run a search makes next.

They stand in one place so that they can be varied: `python -m benchmarks.search_quality ablation`.
Constants that only bound time or memory stand where they are used.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchSettings:
    """Effects are in standard deviations of a job's scores, and variances in their squares."""

    # The kernel. A feature group's median weight is how much its kind of difference usually matters.
    size_weight: float = 0.38
    name_weight: float = 0.3
    order_weight: float = 0.15
    round_weight: float = 0.1
    product_weight: float = 0.07
    value_weight: float = 0.03
    detail_weight: float = 0.04
    # The weights are scaled to a sum between these. Of many knobs most matter little; of few, each a lot.
    least_total_weight: float = 2.0
    most_total_weight: float = 4.3
    # The standard deviations of the logarithms. The weights' is wide, so that a few knobs can dominate. It
    # is less so where sizes are aligned, as a kernel's are, since most of those matter.
    weight_std: float = 1.8
    aligned_weight_std: float = 1.4
    noise_std: float = 1.5
    amplitude: float = 0.6
    noise: float = 0.015
    # How much of a switch's or a name's effect is the same whatever the other knobs are. Numbers have no
    # such part: it drew the search to the ends of their ranges.
    additive: float = 0.25
    # The variance of the slope along one knob, and along a trait that all knobs share (`Encoding.traits`).
    trend_variance: float = 0.03
    trait_variance: float = 0.03
    # A limit, such as on latency or memory, tends to rise steadily along a knob.
    limit_trend_variance: float = 0.5
    # The hyperparameters follow the runs at this many steps of descent for each.
    fit_steps_per_run: int = 3

    # The prior mean: the effect of one standard deviation more of each trait. A switch mostly adds work.
    trait_effects: tuple[float, float, float] = (0.04, 0.05, -0.15)
    # The effect of a count or size that is a power of two.
    round_effect: float = 0.75

    # With no history, the first runs are drawn at random. These are the log-odds for each standard deviation
    # of the prior mean, and against each value that was tried before.
    opening_odds: float = 3.0
    tried_odds: float = 1.0
    # The first is multiplied by this where sizes are aligned.
    aligned_opening: float = 2.0
    # Where time is the budget, a slow run costs more. The first is multiplied by this, the second divided.
    frugal_opening: float = 3.0

    # History. The share of its z-score that is expected to carry over, and the variance of that share.
    carried_over: float = 1.0
    carried_over_variance: float = 0.25
    # How much a single recorded job's z-score matters: as a feature of the kernel, and as a trend.
    source_weight: float = 0.4
    source_variance: float = 0.15
    # The head start, in log-likelihood, of the two priors that rest on history.
    forecast_odds: float = 4.0
    guided_odds: float = 2.0
    # Every other step explores, from this run on: if history ran nothing of the space, and if it ran all.
    first_exploring_run: tuple[int, int] = (3, 11)

    # An exploring step counts only what beats the best run by this margin. Without history every other step
    # explores too, but only among the first runs: later, plain expected improvement does better.
    exploring_margin: float = 0.6
    exploring_runs: int = 25

    # A proxy. Its trust is the probability that it agrees with the real input; this is that before any run.
    proxy_prior_trust: float = 0.7
    # Below the first trust it is only tested further, and not followed. Below the second it is dropped.
    proxy_least_trust: float = 0.3
    proxy_hopeless_trust: float = 0.03
    # So many runs on the real input owe nothing to the proxy, and give it a first test.
    proxy_free_runs: int = 2
    # The proxy's seconds for each second on the real input are at most 0 and this, at these two trusts.
    proxy_most_share: float = 3.0
    proxy_trusts: tuple[float, float] = (0.4, 0.95)
    # A gain on the proxy counts so many times. Expected improvement sees one step ahead, where what a run
    # there teaches serves all later steps; and a run on the real input can as well be made later.
    proxy_foresight: float = 8.0


SETTINGS = SearchSettings()
