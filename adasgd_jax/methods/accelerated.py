"""Accelerated SGD, under strong growth and under bounded noise.

References: S. Vaswani, F. Bach and M. Schmidt (2019), as the lecture notes cite them; S. Ghadimi
and G. Lan, *Optimal Stochastic Approximation Algorithms for Strongly Convex Stochastic Composite
Optimization*, parts I (2012) and II (2013).
"""

import jax
import jax.numpy as jnp
import optax

from adasgd_jax._core.trees import Scalar
from adasgd_jax._core.validation import require_positive
from adasgd_jax.methods.coupling import Coefficients, coupled
from adasgd_jax.theory import acceleration_rate, restart_plan
from adasgd_jax.theory._assumptions import require_at_most, require_curvatures


def accelerated_sgd(
    mu: Scalar, L: Scalar, rho: Scalar = 1.0
) -> optax.GradientTransformationExtraArgs:
    """Nesterov's method for gradients with E‖∇f_ω‖² ≤ ρ‖∇F‖².

    With θ = √(μ/(ρ²L)): y = (x + θv)/(1 + θ); x ← y − g/(ρL); v ← (1 − θ)v + θy − θg/μ. The
    parameters are y, and `eval_params` gives x, of which `theory.accelerated_gap_bound` speaks.

    Examples:
        >>> tx = accelerated_sgd(mu=1.0, L=100.0, rho=2.0)
    """
    rate = acceleration_rate(mu, L, rho)
    return coupled(lambda n: Coefficients(rate / (1 + rate), 1 / (rho * L), rate, rate / mu))


def _ac_sa_coefficients(n: jax.Array, mu: Scalar, damping: Scalar) -> Coefficients:
    """Step t = n + 1 of a stage, with αₜ = 2/(t + 1) and γₜ = 4φ/(t(t + 1))."""
    mu, damping = jnp.asarray(mu, n.dtype), jnp.asarray(damping, n.dtype)
    alpha = 2 / (n + 2)
    long_step = alpha / (mu + 2 * damping * alpha / (n + 1))
    pull = mu * long_step
    share = alpha * (1 - pull) / (1 - alpha * pull)
    # A stage begins at x and forgets v, which is all that a restart does.
    begins = n == 0
    return Coefficients(
        jnp.where(begins, 0, share), alpha * long_step, jnp.where(begins, 1, pull), long_step
    )


def ac_sa(
    mu: Scalar, L: Scalar, damping: Scalar | None = None
) -> optax.GradientTransformationExtraArgs:
    """Ghadimi and Lan's AC-SA, for a smooth convex F and gradients of bounded variance.

    Its gap is of the order LR²/N² + σ²/(μN), or LR²/N² + σR/√N for μ = 0; see
    `theory.ac_sa_bound`.

    Args:
        mu: The strong convexity, which may be zero.
        L: The smoothness.
        damping: φ ≥ L, by default L. With noise and μ = 0, use `theory.ac_sa_damping`.

    Examples:
        >>> tx = ac_sa(mu=1.0, L=100.0)
    """
    require_curvatures(mu, L, strongly=False)
    chosen = L if damping is None else damping
    require_positive("damping", chosen)
    require_at_most("L", L, "damping", chosen)
    return coupled(lambda n: _ac_sa_coefficients(n, mu, chosen))


def restarted_ac_sa(mu: Scalar, L: Scalar, steps: Scalar) -> optax.GradientTransformationExtraArgs:
    """AC-SA with the restarts of `theory.restart_plan`, for a run of `steps`.

    Its gap falls like exp(−c·√(μ/L)·N) + σ²/(μN), and it needs to know neither σ nor the
    initial gap; see `theory.restarted_ac_sa_bound`.

    Examples:
        >>> tx = restarted_ac_sa(mu=1.0, L=100.0, steps=1000)
    """
    plan = restart_plan(mu, L, steps)

    def coefficients(n: jax.Array) -> Coefficients:
        period, restarts = (jnp.asarray(x, n.dtype) for x in plan)
        return _ac_sa_coefficients(n - period * jnp.minimum(n // period, restarts), mu, L)

    return coupled(coefficients)
