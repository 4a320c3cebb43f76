"""Unchanged in libraries that take an optax optimizer, `adasgd()` ends level with a well-set Adam.

Each fit gives an error that is zero at best, at the parameters that the library hands back.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import adasgd_jax as ag

# The libraries lag behind JAX's deprecations at times.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

STEPS = 1000
KEY = jax.random.key(0)
GENERATOR = np.random.default_rng(0)
ROWS = (GENERATOR.standard_normal((200, 4)) * [1, 5, 0.2, 1]).astype("float32")
TARGETS = (ROWS @ [1, -0.3, 8, 0] + GENERATOR.standard_normal(200)).astype("float32")
# The posterior of the weights under unit noise and a prior of scale 10.
PRECISION = ROWS.T @ ROWS + np.eye(4) / 100
MEAN = np.linalg.solve(PRECISION, ROWS.T @ TARGETS)
BATCHES, HELD_OUT = np.split(GENERATOR.standard_normal((STEPS + 50, 32, 4), "float32"), [STEPS])


def network_loss(apply, x):
    return jnp.mean((apply(x)[..., 0] - x[..., 0] * x[..., 1]) ** 2)


def excess_divergence(mean, scale):
    """The KL divergence of a mean-field Gaussian from the posterior, less the least one."""
    ratio = np.square(scale) * np.diag(PRECISION)
    return ((mean - MEAN) @ PRECISION @ (mean - MEAN) + np.sum(ratio - 1 - np.log(ratio))) / 2


def flax_train_state(tx):
    from flax import linen
    from flax.training.train_state import TrainState

    model = linen.Sequential([linen.Dense(64), linen.relu, linen.Dense(1)])

    def step(state, x):
        grads = jax.grad(lambda p: network_loss(lambda x: model.apply(p, x), x))(state.params)
        return state.apply_gradients(grads=grads), None

    state = TrainState.create(apply_fn=model.apply, params=model.init(KEY, ROWS), tx=tx)
    params = jax.lax.scan(step, state, BATCHES)[0].params
    return network_loss(lambda x: model.apply(params, x), HELD_OUT)


def flax_nnx(tx):
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Linear(4, 64, rngs=rngs), nnx.gelu, nnx.Linear(64, 1, rngs=rngs))
    optimizer = nnx.Optimizer(model, tx, wrt=nnx.Param)
    step = nnx.jit(lambda m, o, x: o.update(m, nnx.grad(network_loss)(m, x)))
    for x in BATCHES:
        step(model, optimizer, x)
    return network_loss(model, HELD_OUT)


def numpyro_svi(tx):
    import numpyro
    from numpyro import distributions, infer

    def model():
        weights = numpyro.sample("w", distributions.Normal(0, 10).expand([4]).to_event())
        numpyro.sample("y", distributions.Normal(ROWS @ weights).to_event(), obs=TARGETS)

    svi = infer.SVI(model, infer.autoguide.AutoNormal(model), tx, infer.Trace_ELBO())
    params = svi.run(KEY, STEPS, progress_bar=False).params
    return excess_divergence(params["w_auto_loc"], params["w_auto_scale"])


def blackjax_meanfield(tx):
    import blackjax

    fit = blackjax.meanfield_vi(lambda w: -(w - MEAN) @ PRECISION @ (w - MEAN) / 2, tx, 8)
    keys = jax.random.split(KEY, STEPS)
    state, _ = jax.lax.scan(lambda state, key: fit.step(key, state), fit.init(jnp.zeros(4)), keys)
    return excess_divergence(state.mu, np.exp(state.rho))


def flowjax_flow(tx):
    from flowjax import bijections, distributions, flows, train

    normal = jax.random.normal(KEY, (30_000, 2))
    banana = normal.at[:, 1].set(0.3 * normal[:, 1] + normal[:, 0] ** 2 / 2)
    flow = flows.masked_autoregressive_flow(
        KEY,
        base_dist=distributions.Normal(jnp.zeros(2)),
        transformer=bijections.Affine(),
        flow_layers=2,
    )
    flow, _ = train.fit_to_data(
        KEY, flow, banana[:11_111], optimizer=tx, max_epochs=10, show_progress=False
    )
    truth = jax.scipy.stats.norm.logpdf(normal[11_111:]).sum(1) - np.log(0.3)
    return jnp.mean(truth - flow.log_prob(banana[11_111:]))


def gpjax_regression(tx):
    import gpjax as gpx

    def objective(model, data):
        return -gpx.objectives.conjugate_mll(model, data)

    with jax.enable_x64(True):
        x = np.linspace(0, 3, 60)[:, None]
        data = gpx.Dataset(jnp.asarray(x), jnp.asarray(5 * np.sin(4 * x) + 0.1 * ROWS[:60, :1]))
        prior = gpx.gps.Prior(mean_function=gpx.mean_functions.Constant(), kernel=gpx.kernels.RBF())
        fit = {
            "model": prior * gpx.likelihoods.Gaussian(),
            "objective": objective,
            "train_data": data,
        }
        least = gpx.fit_scipy(**fit, verbose=False)[1][-1]
        return float(abs(gpx.fit(**fit, optim=tx, num_iters=STEPS, verbose=False)[1][-1] - least))


def optimistix_minimiser(tx):
    import optimistix as optx

    def rosenbrock(x, args):
        return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    solver = optx.OptaxMinimiser(tx, rtol=1e-9, atol=1e-9)
    found = optx.minimise(rosenbrock, solver, jnp.zeros(4), max_steps=STEPS, throw=False)
    return rosenbrock(found.value, None)


@pytest.mark.parametrize(
    ("fit", "negligible"),
    [
        (flax_train_state, 0),
        (flax_nnx, 0),
        # A tenth of a nat changes no inference.
        (numpyro_svi, 0.1),
        (blackjax_meanfield, 0.1),
        (flowjax_flow, 0.01),
        (gpjax_regression, 0.01),
        (optimistix_minimiser, 1e-8),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_ends_level_with_adam_at_its_best_rate(fit, negligible):
    adam = np.nanmin([fit(optax.adam(rate)) for rate in (1e-3, 1e-2, 1e-1)])
    assert fit(ag.adasgd()) <= max(adam, negligible)
