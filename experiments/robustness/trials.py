"""Trains one problem with `adasgd()` and with the control. Each family compiles once for each."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

import adasgd_jax as ag
from experiments.robustness import fits, games, networks
from experiments.robustness.conditions import Conditions, draw
from experiments.robustness.family import Family, train

FAMILIES: dict[str, Family] = {
    family.__name__: family
    for family in (
        *(fits.linear, fits.filtered, fits.logistic, fits.softmax, fits.poisson),
        *(fits.curve, fits.valley, fits.variational),
        *(networks.mlp, networks.recurrent, networks.embeddings),
        *(games.gan, games.reversal, games.mixture_gan),
        *(games.temporal_difference, games.actor_critic),
    )
}
CONTROL_RATES = (1e-3, 1e-2, 1e-1)
# Errors below this share of the first are rounding in float32.
_FLOOR = 1e-7


class Outcome(NamedTuple):
    """The errors at the `start`, at `eval_params` and at the `last` iterate; `check`'s codes."""

    start: float
    error: float
    last: float
    alarms: tuple[str, ...]


def problem_of(seed: int) -> tuple[str, Conditions]:
    generator = np.random.default_rng(seed)
    return str(generator.choice(list(FAMILIES))), draw(generator)


def floored(error: Any, start: Any) -> float:
    return max(float(error), _FLOOR * float(start)) if np.isfinite(error) else np.inf


@functools.partial(jax.jit, static_argnames=("family", "preconditioner"))
def _train_adasgd(family: str, c: Conditions, preconditioner: str) -> Any:
    problem = FAMILIES[family](c)
    params, state = train(problem, c, ag.adasgd(preconditioner=preconditioner))
    return [problem.error(p) for p in (problem.start, ag.eval_params(state, params), params)], state


@functools.partial(jax.jit, static_argnames="family")
def _train_adam(family: str, c: Conditions, rate: float) -> Any:
    problem = FAMILIES[family](c)
    params, _ = train(problem, c, optax.adam(lambda count: rate * (1 - count / c.steps)))
    return problem.error(params), problem.error(problem.start)


def run_adasgd(family: str, c: Conditions, preconditioner: str = "auto") -> Outcome:
    errors, state = _train_adasgd(family, c, preconditioner)
    alarms: tuple[str, ...] = ()
    try:
        ag.check(state)
    except ag.UntrustedRunError as raised:
        alarms = tuple(raised.codes)
    start, error, last = (floored(error, errors[0]) for error in errors)
    return Outcome(start, error, last, alarms)


def run_adam(family: str, c: Conditions, rate: float) -> float:
    """The error of Adam's last iterate, with a rate that decays linearly to zero."""
    return floored(*_train_adam(family, c, rate))


def run_control(family: str, c: Conditions) -> float:
    return min(run_adam(family, c, rate) for rate in CONTROL_RATES)
