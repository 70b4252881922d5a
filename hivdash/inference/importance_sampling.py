"""Adaptive, self-normalised importance sampling of many participants' posteriors at once.

A draw x from the proposal q has a weight proportional to p(y | x) p(x) / q(x). Every participant starts with a few
draws around one plausible point. That point and its twin (`kinetics.twin`) are the probes. While the effective sample
size relative to a probe is low, the participant enters a larger round, whose proposal has more components, anchored
at the previous draws.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hivdash.core.arrays import NEGLIGIBLE_LOG, Array, clamp_min, resample_points
from hivdash.inference.observations import Observations
from hivdash.inference.proposal import Proposal
from hivdash.inference.random_streams import MAX_DRAWS, draw_student_t
from hivdash.model import kinetics
from hivdash.model.prior import Prior


class SamplingRound(NamedTuple):
    """The size of one round of sampling, and its entry and stopping criteria."""

    component_count: int
    draw_count: int  # a power of two
    target_ess: float = np.inf  # the effective sample size at which a participant stops after this round
    max_share: float = 1.0  # of all participants that may enter, lowest effective sample size first


QUICK_ROUNDS = (SamplingRound(1, 16),)
"""Smooth in the days, and good to about 0.1 bit: for searches and differences, never for a reported level."""
STANDARD_ROUNDS = (
    SamplingRound(1, 32, 2),
    SamplingRound(4, 64, 3),
    SamplingRound(8, 512, 6, 1 / 8),
    SamplingRound(16, 4096, max_share=1 / 64),
)
EXTENDED_ROUNDS = (
    SamplingRound(1, 16),
    SamplingRound(4, 128, 12),
    SamplingRound(8, 512, 20),
    SamplingRound(16, 2048, max_share=1 / 4),
)
THOROUGH_ROUNDS = (
    SamplingRound(1, 16),
    SamplingRound(4, 64),
    SamplingRound(8, 512, 50),
    SamplingRound(16, 4096),
)
"""For summaries such as intervals, which need more draws than a KLD."""
EXHAUSTIVE_ROUNDS = (
    *THOROUGH_ROUNDS[:2],
    SamplingRound(8, 256),
    SamplingRound(16, 1024, 100),
    SamplingRound(32, 4096),
)

# visits × draws × participants; larger batches fall out of the processor's cache
_MAX_BATCH_ELEMENTS = 200_000
_MAX_TWIN_LOG_ODDS = 4.0  # log prior odds against a twin, above which it is ignored
_BIAS_CORRECTION_FACTOR = 0.75  # the bias formula is for independent draws; quasi-random ones have less


@dataclass(frozen=True)
class PosteriorDraws:
    """Weighted posterior draws for the participants whose indices are `participants`.

    `x` is (5, draws, participants). `weights` is (draws, participants), and sums to 1 over draws.
    """

    participants: Array
    x: Array
    weights: Array
    log_likelihood: Array
    log_evidence: Array
    log_density_ratio: Array  # ln(posterior density / prior density) at each draw
    effective_sample_size: Array  # (probes, participants): the sum of min(weight / the probe's weight, 1)

    def compute_kld(self) -> Array:
        """Return KL(posterior || prior) in nats, less the first-order bias of self-normalised sampling."""
        kld = self.compute_mean(self.log_density_ratio)
        bias = self.compute_mean(self.weights * (0.5 + kld - self.log_density_ratio))
        return kld - _BIAS_CORRECTION_FACTOR * bias

    def compute_mean(self, values: Array) -> Array:
        """Return the posterior means of `values`, (..., draws, participants)."""
        return np.einsum("...mt,mt->...t", values, self.weights)

    def resample(self, count: int) -> Array:
        """Return `count` equally weighted draws, (5, count, participants)."""
        return resample_points(self.x, self.weights, count)


def _append_twins(prior: Prior, x: Array, fallback: Array) -> Array:
    """Return `x`, (5, points, participants), followed by its twins, or by `fallback` where a twin is implausible."""
    twins = prior.to_x(kinetics.compute_twin(prior.to_z(x.astype(np.float64)), prior.death_rate))
    plausible = (twins**2).sum(axis=0) - (x**2).sum(axis=0) < 2 * _MAX_TWIN_LOG_ODDS
    return np.concatenate([x, np.where(plausible, twins, fallback)], axis=1).astype(np.float32)


def sample_posteriors(
    observations: Observations,
    start: Array,
    seed: int | Sequence[int],
    rounds: Sequence[SamplingRound] = STANDARD_ROUNDS,
) -> Iterator[PosteriorDraws]:
    """Yield batches of posterior draws for `summarise_batches`. A participant's later draws supersede earlier ones.

    `start`, (5, participants), is a plausible point of each posterior, such as the simulated patient.
    """
    rng = np.random.default_rng(seed)
    anchors = start[:, None]
    probes = _append_twins(observations.prior, anchors, anchors) if len(rounds) > 1 else anchors
    pending = np.arange(len(observations))
    for current_round, next_round in zip(rounds, [*rounds[1:], None], strict=True):
        unconverged, sample_sizes, resampled = [], [], []
        for batch_slice in _iterate_batches(len(pending), current_round.draw_count, len(observations.days)):
            batch = pending[batch_slice]
            proposal = Proposal(observations[batch], anchors[..., batch_slice])
            draws = _compute_weighted_draws(
                proposal, draw_student_t(current_round.draw_count, len(batch), rng), probes[..., batch], batch
            )
            if next_round is None or current_round.target_ess < np.inf:
                yield draws
            sample_size = draws.effective_sample_size.min(axis=0)
            if next_round is not None and (is_below_target := sample_size < current_round.target_ess).any():
                unconverged.append(batch[is_below_target])
                sample_sizes.append(sample_size[is_below_target])
                resampled.append(
                    resample_points(
                        draws.x.compress(is_below_target, 2),
                        draws.weights[:, is_below_target],
                        next_round.component_count,
                    )
                )
        if next_round is None or not unconverged:
            return
        capacity = int(np.ceil(next_round.max_share * len(observations)))
        selected = np.sort(np.argsort(np.concatenate(sample_sizes))[:capacity])
        pending = np.concatenate(unconverged)[selected]
        points = np.concatenate(resampled, axis=2)[..., selected]
        points[:, 0] = start[:, pending]
        anchors = _append_twins(observations.prior, points[:, ::2], points[:, 1::2])


def _iterate_batches(participant_count: int, draw_count: int, visit_count: int) -> Iterator[slice]:
    """Return slices of the participants that respect MAX_DRAWS and, where possible, _MAX_BATCH_ELEMENTS."""
    size = min(MAX_DRAWS // draw_count, max(_MAX_BATCH_ELEMENTS // (draw_count * max(visit_count, 6)), 8))
    return (slice(start, start + size) for start in range(0, participant_count, size))


def _compute_weighted_draws(
    proposal: Proposal, student_draws: Array, probes: Array, participants: Array
) -> PosteriorDraws:
    """Transform `student_draws` by `proposal`, and return them with their weights and effective sample sizes."""
    x, log_likelihood, log_proposal_ratio = proposal.draw_points(student_draws, probes)
    log_weights, draw_count = log_likelihood - log_proposal_ratio, student_draws.shape[1]
    # The usual effective sample size would pass exactly the participants whose draws missed the largest weights,
    # which biases the evidence. Counting each draw relative to a probe, and at most once, does not.
    effective_sample_size = np.exp(
        (log_weights[:draw_count] - log_weights[draw_count:, None]).clip(NEGLIGIBLE_LOG, 0)
    ).sum(axis=1)
    max_log_weight = log_weights[:draw_count].max(axis=0)
    relative_log_weights = clamp_min(log_weights[:draw_count] - max_log_weight, NEGLIGIBLE_LOG)
    weights = np.exp(relative_log_weights)
    total = weights.sum(axis=0)
    weights /= total
    log_mean = np.log(total / draw_count)
    # This equals log likelihood - log evidence, but those two can be too large to subtract.
    log_density_ratio = relative_log_weights - log_mean + log_proposal_ratio[:draw_count]
    return PosteriorDraws(
        participants,
        x[:, :draw_count],
        weights,
        log_likelihood[:draw_count],
        log_mean + max_log_weight,
        log_density_ratio,
        effective_sample_size,
    )


def collect_summaries(summaries: Iterable[tuple[Array, Array]]) -> Array:
    """Merge pairs of participant indices and values, (..., participants), keeping each participant's last values."""
    pairs = list(summaries)
    first_values = pairs[0][1]
    result = np.empty(
        (*first_values.shape[:-1], max(batch.max() for batch, _ in pairs) + 1), first_values.dtype
    )
    for batch, values in pairs:
        result[..., batch] = values
    return result


def summarise_batches(
    batches: Iterable[PosteriorDraws], statistic: Callable[[PosteriorDraws], Array]
) -> Array:
    """Return `statistic` of each participant's final draws in `batches`, (..., participants)."""
    return collect_summaries((draws.participants, statistic(draws)) for draws in batches)
