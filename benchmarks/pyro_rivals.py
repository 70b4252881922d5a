"""The same model and ddPCR assay in pyro.contrib.oed, tuned in Pyro's favour.

It uses single precision, no argument validation, and a neural guide with a full precision matrix. The guide also uses
hivdash's reparameterization of ln A relative to the ridge, which tightens its bounds.
"""

import math
from collections.abc import Sequence

import pyro
import pyro.distributions as dist
import torch
from pyro.contrib.oed.eig import nmc_eig, posterior_eig, vnmc_eig

from hivdash import Prior

DROPLET_COUNT = 20_000
MEAN, SD = (torch.tensor(values, dtype=torch.float32) for values in (Prior().mean.tolist(), Prior().sd))
BITS_PER_NAT = 1 / math.log(2)
pyro.enable_validation(False)
torch.set_num_threads(1)


def compute_copies(parameters: torch.Tensor, days: torch.Tensor) -> torch.Tensor:
    """Return the 2-LTR copies on `days`, shape (..., days), for standardized `parameters`, shape (..., 5).

    This is the formula of hivdash/model/kinetics.py, with its symbols.
    """
    log_a, log_phi, z_r, z_eta, log_delta = (MEAN + SD * parameters.clamp(-7, 7)).unsqueeze(-1).unbind(-2)
    phi, delta = log_phi.exp(), log_delta.exp()
    shortfall, eta = torch.special.erfc(z_r / math.sqrt(2)) / 2, torch.special.erfc(-z_eta / math.sqrt(2)) / 2
    g = shortfall + eta * (1 - shortfall)
    steady_state, rate_gap = (phi + eta - phi * eta) / g, (g - delta).abs().clamp(min=1e-6)
    transient = torch.exp(-torch.minimum(g, delta) * days) * -torch.expm1(-rate_gap * days) / rate_gap
    level = steady_state * -torch.expm1(-delta * days) + phi / shortfall * torch.exp(-delta * days)
    return log_a.exp() * (level + steady_state * delta * eta * (1 - shortfall) / shortfall * transient)


def sample_model(days: torch.Tensor) -> None:
    """Sample the standardized parameters "x" and the positive droplet counts "y" on `days`."""
    with pyro.plate_stack("trials", days.shape[:-1]):
        copies_per_droplet = (
            compute_copies(pyro.sample("x", dist.Normal(torch.zeros(5), 1.0).to_event(1)), days)
            / DROPLET_COUNT
        )
        pyro.sample(
            "y",
            dist.Binomial(
                DROPLET_COUNT, logits=copies_per_droplet + torch.log(-torch.expm1(-copies_per_droplet))
            ).to_event(1),
        )


def estimate_nested(days: Sequence[int], outer_count: int, inner_count: int) -> float:
    """Return the nested Monte Carlo EKLD of `days` in bits, from `outer_count` × `inner_count` draws.

    The outer draws are batched to limit memory.
    """
    batch_size = max(min(outer_count, 2_000_000 // inner_count), 1)
    with torch.no_grad():
        estimates = [
            nmc_eig(sample_model, torch.tensor(days).float(), "y", "x", N=batch_size, M=inner_count)
            for _ in range(outer_count // batch_size)
        ]
    return BITS_PER_NAT * float(torch.stack(estimates).mean())


class RidgeTransform(dist.transforms.Transform):
    """A volume-preserving shift of ln A, the last input, by the value that gives the observed total count."""

    domain = codomain = dist.constraints.real_vector
    bijective = True

    def __init__(self, counts: torch.Tensor, days: torch.Tensor) -> None:
        super().__init__()
        self.total_count, self.days = counts.sum(-1), days

    def _compute_ridge(self, other_parameters: torch.Tensor) -> torch.Tensor:
        """Return the standardized ln A that fits the total count given `other_parameters`, shrunk to the prior."""
        expected = compute_copies(torch.nn.functional.pad(other_parameters, (1, 0)), self.days).sum(-1)
        return (
            torch.log((self.total_count + 0.5) / expected)
            * SD[0]
            * self.total_count
            / (1 + SD[0] ** 2 * self.total_count)
        )

    def _call(self, shifted: torch.Tensor) -> torch.Tensor:
        return torch.cat(
            [shifted[..., 4:] + self._compute_ridge(shifted[..., :4]).unsqueeze(-1), shifted[..., :4]], dim=-1
        )

    def _inverse(self, parameters: torch.Tensor) -> torch.Tensor:
        return torch.cat(
            [
                parameters[..., 1:],
                parameters[..., :1] - self._compute_ridge(parameters[..., 1:]).unsqueeze(-1),
            ],
            dim=-1,
        )

    def log_abs_det_jacobian(self, shifted: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        return torch.zeros(shifted.shape[:-1])


class PosteriorGuide(torch.nn.Module):
    """A network from `visit_count` droplet counts to a Gaussian posterior, with two hidden layers of `width`."""

    def __init__(self, visit_count: int, width: int = 64) -> None:
        super().__init__()
        hidden = [
            torch.nn.Linear(2 * visit_count, width),
            torch.nn.SiLU(),
            torch.nn.Linear(width, width),
            torch.nn.SiLU(),
        ]
        self.network = torch.nn.Sequential(*hidden, torch.nn.Linear(width, 35))
        torch.nn.init.zeros_(self.network[-1].weight)
        torch.nn.init.zeros_(self.network[-1].bias)

    def forward(self, observed: dict[str, torch.Tensor], days: torch.Tensor, *_: object) -> None:
        """Sample "x" from the approximate posterior given the counts `observed["y"]` on `days`."""
        pyro.module("guide", self)
        counts = observed["y"]
        counts = counts[0] if counts.dim() == 3 else counts  # the inner draws of a trial share its readings
        outputs = self.network(torch.cat([(torch.log(counts + 0.5) - 2) / 2, (counts + 1) ** -0.5], dim=-1))
        mean, log_diagonal, off_diagonal = outputs.split([5, 5, 25], dim=-1)
        precision_root = (
            off_diagonal.unflatten(-1, (5, 5)).tril(-1) + torch.eye(5)
        ) * log_diagonal.exp().unsqueeze(-1)
        scale_tril = torch.linalg.solve_triangular(precision_root, torch.eye(5), upper=False)
        with pyro.plate_stack("trials", days.shape[:-1]):
            pyro.sample(
                "x",
                dist.TransformedDistribution(
                    dist.MultivariateNormal(mean, scale_tril=scale_tril), RidgeTransform(counts, days)
                ),
            )


def estimate_variational(
    days: Sequence[int],
    step_count: int,
    inner_count: int = 0,
    learning_rate: float = 0.02,
    batch_size: int = 256,
) -> float:
    """Return `posterior_eig` of `days` in bits, after `step_count` training steps of `batch_size` draws.

    If `inner_count` is not 0, return `vnmc_eig` with that many inner draws from the trained guide instead.
    """
    pyro.clear_param_store()
    design, guide = torch.tensor(days).float(), PosteriorGuide(len(days))
    optimiser = pyro.optim.ClippedAdam({"lr": learning_rate, "lrd": 0.05 ** (1 / step_count), "clip_norm": 5})
    bound = posterior_eig(
        sample_model,
        design,
        "y",
        "x",
        batch_size,
        step_count,
        guide,
        optimiser,
        final_num_samples=8 if inner_count else 20_000,
    )
    if inner_count:
        with torch.no_grad():
            bound = vnmc_eig(
                sample_model,
                design,
                "y",
                "x",
                (1, 1),
                0,
                guide,
                optimiser,
                final_num_samples=(32 * inner_count, inner_count),
            )
    return BITS_PER_NAT * float(bound.detach())
