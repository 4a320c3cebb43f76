"""How fast the gradient's noise may grow: the constants of (3.5) and (3.6), and their sources."""

import dataclasses
from typing import Any

from adasgd_jax._core.validation import require_count, require_range
from adasgd_jax.theory._assumptions import curvatures, non_negative, positive, require_at_most


@dataclasses.dataclass(frozen=True)
class _Growth:
    offset: float
    slope: float

    def __post_init__(self) -> None:
        for name in ("offset", "slope"):
            object.__setattr__(self, name, non_negative(name, getattr(self, name)))

    @classmethod
    def require(cls, growth: Any) -> None:
        """Raises on the other kind of bound, whose two numbers mean something else."""
        if not isinstance(growth, cls):
            raise TypeError(f"this result needs a theory.{cls.__name__}, got {growth!r}")


class VarianceGrowth(_Growth):
    """(3.5): E‖∇f_ω − ∇F‖² ≤ offset + slope·‖∇F‖². The dissertation writes Ṽ₀ and V₁."""

    def step_limit(self, L: float) -> float:
        """1/(L(1 + V₁)), the largest step of Propositions 3.14 and 3.19."""
        return 1 / (positive("L", L) * (1 + self.slope))

    def batched(self, batch_size: int) -> "VarianceGrowth":
        """The bound for means of `batch_size` samples."""
        require_count("batch_size", batch_size)
        return VarianceGrowth(self.offset / batch_size, self.slope / batch_size)


class MomentGrowth(_Growth):
    """(3.6): E‖∇f_ω‖² ≤ offset + slope·(F − F*). The lecture notes write σ² and 2L."""

    def step_limit(self) -> float:
        """1/V₁, or the notes' 1/(2L): the largest step of the results that assume this bound."""
        return 1 / positive("slope", self.slope)

    def batched(self, batch_size: int, L: float) -> "MomentGrowth":
        """The bound for means of `batch_size` samples, if F is L-smooth."""
        require_count("batch_size", batch_size)
        slope = (self.slope + (batch_size - 1) * exact_gradient_growth(L).slope) / batch_size
        return MomentGrowth(self.offset / batch_size, slope)


def smooth_variance_growth(*, mu: float, mean_square_L: float, noise: float) -> VarianceGrowth:
    """Proposition 3.8a, from E[L_ω²] and V₀ = `noise`. The samples need not be convex."""
    mu, mean_square_L = positive("mu", mu), positive("mean_square_L", mean_square_L)
    require_at_most("mu**2", mu**2, "mean_square_L", mean_square_L)
    return VarianceGrowth(2 * non_negative("noise", noise), 2 * mean_square_L / mu**2 - 1)


def convex_variance_growth(*, mu: float, L_max: float, noise: float) -> VarianceGrowth:
    """Proposition 3.8b, for convex L_max-smooth samples with the variance V₀ = `noise` at x*.

    Examples:
        >>> convex_variance_growth(mu=1.0, L_max=5.0, noise=0.5)
        VarianceGrowth(offset=1.0, slope=9.0)
    """
    mu, L_max = curvatures(mu, positive("L_max", L_max))
    return VarianceGrowth(2 * non_negative("noise", noise), 2 * L_max / mu - 1)


def convex_moment_growth(*, L_max: float, noise: float) -> MomentGrowth:
    """Proposition 3.9, which is also the notes' third case: a sum of convex smooth terms."""
    return MomentGrowth(2 * non_negative("noise", noise), 4 * positive("L_max", L_max))


def exact_gradient_growth(L: float) -> MomentGrowth:
    """The notes' first case: the gradient of an L-smooth function."""
    return additive_noise_growth(L=L, noise=0.0)


def additive_noise_growth(*, L: float, noise: float) -> MomentGrowth:
    """The notes' second case: that gradient plus noise with a variance of at most `noise`."""
    return MomentGrowth(non_negative("noise", noise), 2 * positive("L", L))


def composite_growth(*, lipschitz: float, least_objective: float) -> MomentGrowth:
    """For ℓ(h_ω(x)), with ℓ ≥ 0 and 1-smooth and h_ω Lipschitz: L = M² and σ² = 2M²F*."""
    slope = 2 * positive("lipschitz", lipschitz) ** 2
    return MomentGrowth(slope * non_negative("least_objective", least_objective), slope)


def weak_growth(*, rho: float, L: float) -> MomentGrowth:
    """E‖∇f_ω‖² ≤ 2ρL·(F − F*). Strong growth implies it, with the same ρ."""
    return MomentGrowth(0.0, 2 * positive("rho", rho) * positive("L", L))


def strong_growth(rho: float) -> VarianceGrowth:
    """E‖∇f_ω‖² ≤ ρ‖∇F‖². Random directions in n dimensions have ρ = n."""
    require_range("rho", rho, 1)
    return VarianceGrowth(0.0, rho - 1)


def pareto_slope_floor(epsilon: float) -> float:
    """Proposition 3.11: whatever Ṽ₀, `problems.pareto_curvature` needs a V₁ of at least this."""
    epsilon = positive("epsilon", epsilon)
    return 1 / (2 * epsilon * (2 + epsilon))


def rotated_slope_floor(mu: float) -> float:
    """Proposition 3.12: the same for `problems.rotated_pair`. It is at least 1/(64μ)."""
    require_range("mu", mu, 0, 0.5, "(]")
    return float((1 - mu) ** 3 / (2 * mu * (2 - mu) ** 2))
