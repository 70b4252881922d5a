"""The responders test's rule: one formula that sizes the trial, is stored in its plan and analyses it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from math import ceil
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import log_softmax, ndtri

from hivdash.core.arrays import Array, log_sum_exp
from hivdash.core.validation import FrozenModel
from hivdash.inference.cohort import SimulationContext
from hivdash.inference.random_streams import Stream
from hivdash.model import kinetics
from hivdash.model.prior import ParameterTuple
from hivdash.model.schedule import Days
from hivdash.trial.flat_levels import FlatBaseline, LevelDistribution, build_flat_distribution
from hivdash.trial.participant_simulation import simulate_samples
from hivdash.trial.samples import Samples
from hivdash.trial.scenarios import ResolvedScenario

_MIN_LOG_SD = 0.1  # with less, a likelihood could fall between the draws
FLAT_NODE_COUNT = 801
"""Evenly spaced normal scores from -5 to 5, over which the flat level is integrated."""
_FLAT_KNOT_COUNT = 21
_NO_RISE_LOG_RATIO = -1e4
_FALSE_POSITIVE_COUNT = 80  # expected among the flat participants that set the threshold
_BLOCK_SIZE = 8192
_BLOCK_SEED_GAP = 2**40  # beyond any user's seed
_ELEMENTS_PER_BATCH = 2**17
_DECIMALS = 6

BoundedLogLevel = Annotated[float, Field(ge=-100, le=100)]


class ResponderRule(FrozenModel):
    """Classifies a participant as a responder if ln(responder likelihood / flat likelihood) exceeds `threshold`.

    Responders are z = mean + factor x, with x on a lattice as in the working model. `flat_levels` are ln c at
    evenly spaced normal scores from -5 to 5. Copies are negative binomial; with a `noise_scale`, which is qPCR's, a
    positive reading is lognormal about them.
    """

    mean: ParameterTuple
    factor: tuple[ParameterTuple, ParameterTuple, ParameterTuple, ParameterTuple, ParameterTuple]
    death_rate: float = Field(ge=0.01, le=20)
    flat_levels: tuple[BoundedLogLevel, ...] = Field(min_length=2, max_length=200)
    log_sd: float = Field(ge=_MIN_LOG_SD, le=2)
    background: float = Field(ge=0, le=50)
    noise_scale: float | None = Field(ge=0.1, le=3)
    draws: int = Field(2048, ge=16, le=8192)
    generator: tuple[int, int, int, int, int] = (1, 137, 337, 1113, 929)
    threshold: float = 0.0

    @classmethod
    def from_assumptions(cls, context: SimulationContext, flat: FlatBaseline) -> ResponderRule:
        """Return the rule for the assay and prior of `context`, with a threshold of 0."""
        assay, prior = context.assay, context.prior
        knots = np.linspace(LevelDistribution.SCORES[0], LevelDistribution.SCORES[-1], _FLAT_KNOT_COUNT)
        # Rounded, so that a design has the same plan on every computer.
        return cls(
            mean=prior.mean.round(_DECIMALS).tolist(),
            factor=(prior.factor.round(_DECIMALS) + 0.0).tolist(),
            death_rate=prior.death_rate,
            flat_levels=build_flat_distribution(prior, flat)(knots).round(3).tolist(),
            log_sd=max(assay.visit_sd, _MIN_LOG_SD),
            background=getattr(assay, "background", 0),
            noise_scale=getattr(assay, "noise_scale", None),
        )

    def __call__(self, samples: Samples) -> Array:
        """Return 1 for each participant in `samples` who is classified as a responder, and 0 for the others."""
        return (self.compute_log_ratios(samples) > self.threshold).astype(float)

    def compute_log_ratios(self, samples: Samples, flat_node_count: int = FLAT_NODE_COUNT) -> Array:
        """Return each participant's log likelihood ratio, in the precision of the copies."""
        ratios = samples.map_schedule_groups(lambda group: self._compute_group_ratios(group, flat_node_count))
        return np.where(samples.has_circles_after_dose, ratios, _NO_RISE_LOG_RATIO)

    def _compute_group_ratios(self, samples: Samples, flat_node_count: int) -> Array:
        """Return the log ratios of `samples` that share their days and cells, by matrix products."""
        copies, drawn = samples.copies, samples.drawn
        dtype = np.result_type(copies, np.float32)
        if self.noise_scale is None:
            features = [copies, drawn]
        else:
            logs = np.log(np.where(copies > 0, copies, 1))
            features = [drawn & (copies == 0), copies > 0, logs, logs**2]
        rows = np.stack(features, axis=1, dtype=dtype).reshape(-1, len(samples))
        visits = zip(samples.days[:, 0].tolist(), samples.million_cells[:, 0].tolist(), strict=True)
        terms = [
            _compute_visit_terms(self, max(day, 0), cells, flat_node_count, dtype) for day, cells in visits
        ]
        rising, flat = (np.concatenate(parts) for parts in zip(*terms, strict=True))
        log_weights = _compute_flat_log_weights(flat_node_count).astype(dtype)[:, None]
        batch_size = _ELEMENTS_PER_BATCH // self.draws
        ratios = [
            log_sum_exp(batch.T @ rising, axis=1) - log_sum_exp(flat.T @ batch + log_weights)
            for batch in np.split(rows, range(batch_size, len(samples), batch_size), axis=1)
        ]
        return np.concatenate(ratios) - np.log(self.draws)

    def compute_terms(self, mean: Array) -> Array:
        """Return what each feature of a visit adds to the log likelihood at each `mean`, (features, means)."""
        mean, size = mean + self.background, 1 / np.expm1(self.log_sd**2)
        log_zero_probability = -size * np.log1p(mean / size)
        if self.noise_scale is None:
            return np.stack([-np.log1p(size / mean), log_zero_probability])
        positive_probability = -np.expm1(log_zero_probability)
        positive_mean = mean / positive_probability
        counting_variance = np.log1p(np.maximum((1 + 1 / size + 1 / mean) * positive_probability - 1, 0))
        variance = counting_variance + (self.noise_scale * np.log(10) * 10**-0.21 * positive_mean**-0.24) ** 2
        centre = np.log(positive_mean) - counting_variance / 2
        constant = np.log(positive_probability) - (np.log(variance) + centre**2 / variance) / 2
        return np.stack([log_zero_probability, constant, centre / variance, -0.5 / variance])


@lru_cache(maxsize=16)
def calibrate_rule(
    days: Days, context: SimulationContext, flat: FlatBaseline, false_positive_rate: float, miss_chance: float
) -> ResponderRule:
    """Return the rule whose threshold at most `false_positive_rate` of simulated flat participants exceed."""
    rule = ResponderRule.from_assumptions(context, flat)
    blocks = list(
        _simulate_flat_blocks(days, context, flat, false_positive_rate, miss_chance, Stream.CALIBRATE)
    )
    ratios = np.concatenate(
        [rule.compute_log_ratios(samples)[inverse_index] for samples, inverse_index in blocks]
    )
    block_index, index = divmod(np.argsort(ratios)[-int(false_positive_rate * len(ratios)) - 1], _BLOCK_SIZE)
    samples, inverse_index = blocks[block_index]
    # In double precision, and just above a ratio that counts can give exactly, so rounding changes no result.
    borderline = samples.select_participants(inverse_index[[index]])
    [ratio] = rule.compute_log_ratios(replace(borderline, copies=borderline.copies.astype(float)))
    return rule.replace(threshold=round(float(ratio) + 0.001, 3))


def measure_false_positive_rate(
    days: Days, context: SimulationContext, flat: FlatBaseline, false_positive_rate: float, miss_chance: float
) -> float:
    """Return the share of flat participants whom `calibrate_rule` misclassifies, on independent simulations."""
    arguments = days, context, flat, false_positive_rate, miss_chance
    rule, blocks = calibrate_rule(*arguments), _simulate_flat_blocks(*arguments, Stream.CHECK)
    return float(np.mean([rule(samples)[inverse_index] for samples, inverse_index in blocks]))


def _simulate_flat_blocks(
    days: Days,
    context: SimulationContext,
    flat: FlatBaseline,
    false_positive_rate: float,
    miss_chance: float,
    stream: Stream,
) -> Iterator[tuple[Samples, Array]]:
    """Yield enough flat participants to measure `false_positive_rate`, in the form of `Samples.deduplicate`."""
    for block_index in range(ceil(_FALSE_POSITIVE_COUNT / false_positive_rate / _BLOCK_SIZE)):
        scenario = ResolvedScenario(
            replace(context, seed=context.seed + block_index * _BLOCK_SEED_GAP), flat, 0
        )
        yield simulate_samples(scenario, False, days, stream, _BLOCK_SIZE, miss_chance).deduplicate()


@lru_cache(maxsize=256)
def _compute_visit_terms(
    rule: ResponderRule, day: float, million_cells: float, flat_node_count: int, dtype: np.dtype
) -> tuple[Array, Array]:
    """Return `compute_terms` of one visit for each responder on the lattice, and for each flat level."""
    knots = np.linspace(-5, 5, len(rule.flat_levels))
    flat = np.interp(np.linspace(-5, 5, flat_node_count), knots, rule.flat_levels)
    rising = kinetics.compute_log_concentration(
        _compute_lattice_parameters(rule), np.array([float(day)]), rule.death_rate
    )
    rising, flat = (
        rule.compute_terms(million_cells * np.exp(log_c)).astype(dtype) for log_c in (rising, flat)
    )
    return rising, flat


@lru_cache(maxsize=8)
def _compute_flat_log_weights(flat_node_count: int) -> Array:
    return log_softmax(-(np.linspace(-5, 5, flat_node_count) ** 2) / 2)


@lru_cache(maxsize=8)
def _compute_lattice_parameters(rule: ResponderRule) -> Array:
    """Return the responders' parameters z on the lattice of `rule`, (5, draws)."""
    steps = np.outer([multiplier % rule.draws for multiplier in rule.generator], np.arange(rule.draws))
    return np.array(rule.mean)[:, None] + np.array(rule.factor) @ ndtri(
        (steps % rule.draws + 0.5) / rule.draws
    )
