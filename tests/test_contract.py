"""What optax's users expect of every transformation: its state, its types and its errors."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import count_compilations
from hypothesis import given
from hypothesis import strategies as st

import adasgd_jax as ag

pytestmark = pytest.mark.usefixtures("strict")


class Bowl:
    L = 2.0

    @staticmethod
    def objective(params, scale=1.0):
        wide = [
            leaf.astype("complex64" if jnp.iscomplexobj(leaf) else "float32")
            for leaf in jax.tree.leaves(params)
        ]
        return scale * sum((jnp.sum(jnp.abs(leaf - 1) ** 2) for leaf in wide), jnp.float32(0))

    @staticmethod
    def gradient_variance(params):
        return 0.1


PROBING = {
    "classic": ag.adasgd_classic(),
    "scale_by_classic": optax.chain(
        optax.scale(-1.0), ag.scale_by_adasgd_classic(smoothing=ag.averaging.window(3))
    ),
    "monitor": optax.chain(optax.scale(-0.1), ag.monitor()),
}
EVERY = PROBING | {
    "adasgd": ag.adasgd(),
    "adasgd_with_options": ag.adasgd(
        weight_decay=0.1, l2=0.1, max_step=0.5, projection=lambda x: x
    ),
    "average_iterates": optax.chain(optax.scale(-0.1), ag.average_iterates()),
    "constant": ag.baselines.constant(0.1),
    "robbins_monro": ag.baselines.robbins_monro(0.1),
    "ideal": ag.baselines.ideal(Bowl),
    "averaged_sgd": ag.methods.averaged_sgd(0.1, mu=1.0),
    "stich": ag.methods.stich(2.0, 4.0, 100),
    "accelerated_sgd": ag.methods.accelerated_sgd(1.0, 4.0, rho=2.0),
    "ac_sa": ag.methods.ac_sa(1.0, 4.0),
    "restarted_ac_sa": ag.methods.restarted_ac_sa(1.0, 4.0, 100),
    "random_direction_sgd": ag.methods.random_direction_sgd(4.0),
    "accelerated_random_directions": ag.methods.accelerated_random_directions(1.0, 4.0),
}
every = pytest.mark.parametrize("tx", EVERY.values(), ids=EVERY)
probing = pytest.mark.parametrize("tx", PROBING.values(), ids=PROBING)


def params_of(*dtypes):
    leaves = [
        jnp.full(shape, 0.25, dtype)
        for shape, dtype in zip([(2, 3), (), (4,)], dtypes, strict=False)
    ]
    return {"leaves": leaves, "absent": None}


def update(tx, params, state, loss=Bowl.objective, **keywords):
    value, grad = jax.value_and_grad(loss)(params)
    keywords = {"value": value, "grad": grad, "value_fn": loss} | keywords
    return tx.update(jax.tree.map(jnp.conj, grad), state, params, **keywords)


def types(tree):
    return jax.tree.map(
        lambda x: (x.shape, x.dtype, x.weak_type), jax.eval_shape(lambda x: x, tree)
    )


def assert_finite(tree):
    assert all(
        np.isfinite(np.asarray(leaf).astype(complex)).all() for leaf in jax.tree.leaves(tree)
    )


@every
@pytest.mark.parametrize(
    ("dtypes", "loss_dtype", "x64"),
    [
        (("float32", "float32"), "float32", False),
        (("float32",), "float64", True),
        (("float64", "float32"), "float32", True),
        (("bfloat16", "float32", "float16"), "bfloat16", False),
        (("complex64", "float32"), "float32", False),
        ((), "float32", False),
    ],
    ids=str,
)
def test_types_are_kept(tx, dtypes, loss_dtype, x64):
    with jax.enable_x64(x64):
        params = params_of(*dtypes)
        state = tx.init(params)
        updates, new_state = jax.eval_shape(
            lambda p, s: update(tx, p, s, lambda x: Bowl.objective(x).astype(loss_dtype)),
            params,
            state,
        )
        assert types(new_state) == types(state)
        assert types(updates) == types(params)
    for leaf in jax.tree.leaves(state):
        assert leaf.size > 0
        assert not leaf.weak_type
        assert leaf.dtype == bool or leaf.dtype.itemsize >= 4


@every
def test_a_loop_compiles_once_donates_and_descends(tx):
    step = jax.jit(ag.make_step(Bowl.objective, tx), donate_argnums=(0, 1))
    params = params_of("float32", "float32")
    start, state = Bowl.objective(params), tx.init(params)
    with count_compilations() as compilations:
        for _ in range(100):
            old = (params, state)
            params, state, _ = step(params, state)
    assert len(compilations) == 1
    assert old[0]["leaves"][0].is_deleted()
    assert Bowl.objective(ag.eval_params(state, params)) < start / 2
    ag.check(state)


class VariantsTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_device=True, without_device=True)
    def test_chex_variants_agree(self):
        for tx in EVERY.values():
            params = jnp.arange(3.0)
            state = tx.init(params)
            found = self.variant(lambda p, s, tx=tx: update(tx, p, s)[0])(params, state)
            chex.assert_trees_all_close(found, update(tx, params, state)[0], rtol=1e-5)


@pytest.mark.parametrize("name", ["adasgd", *PROBING])
def test_outside_jit_nothing_compiles_again(name):
    tx = EVERY[name]
    params = jnp.arange(3.0)
    state = tx.init(params)
    for number in range(24):
        with count_compilations() as compilations:
            updates, state = update(tx, params, state, lambda x: Bowl.objective(x))
        params = optax.apply_updates(params, updates)
        assert number < 16 or not compilations


@every
def test_init_on_shapes_and_map_params(tx):
    params = params_of("float32", "bfloat16")
    state = tx.init(params)
    chex.assert_trees_all_equal(tx.init(jax.eval_shape(lambda: params)), state)
    marked = optax.tree.map_params(tx, lambda leaf: "buffer", state)
    pairs = zip(jax.tree.leaves(marked), jax.tree.leaves(state), strict=True)
    sized = [isinstance(mark, str) for mark, leaf in pairs if leaf.shape == (2, 3)]
    assert all(sized)
    assert len(sized) <= 4


@pytest.mark.slow
@every
def test_no_nan_from_finite_input(tx):
    step = jax.jit(ag.make_step(Bowl.objective, tx))

    @given(
        scales=st.lists(st.sampled_from([0.0, 1e-36, 1e-30, 1e-12, 1.0]), min_size=1, max_size=12)
    )
    def run(scales):
        params = params_of("float32", "bfloat16", "float16")
        state = tx.init(params)
        for scale in scales:
            params, state, _ = step(params, state, jnp.float32(scale))
        assert_finite((params, state, ag.eval_params(state, params), ag.diagnostics(state)))

    run()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["adasgd", "classic"])
@given(
    shapes=st.lists(st.sampled_from([(), (1,), (3,), (2, 1, 2)]), min_size=1, max_size=2),
    dtype=st.sampled_from(["float32", "bfloat16", "complex64"]),
    scale=st.sampled_from([0.1, 1e4, 1e12]),
)
def test_any_tree_dtype_and_scale_converges(name, shapes, dtype, scale):
    tx, params = EVERY[name], [{"x": jnp.zeros(shape, dtype)} for shape in shapes]
    step = ag.make_step(lambda x: Bowl.objective(x, scale), tx)
    params, state = jax.lax.fori_loop(0, 600, lambda _, c: step(*c)[:2], (params, tx.init(params)))
    assert Bowl.objective(ag.eval_params(state, params)) < 2e-3


@probing
def test_forms_of_the_keywords(tx):
    params = jnp.arange(3.0)
    state, value = tx.init(params), Bowl.objective(params)
    wanted = update(tx, params, state)
    for keywords in [
        {"value": float(value), "unknown": 3},
        {"value": (value, "aux"), "value_fn": lambda x: (Bowl.objective(x), "aux")},
        {"value_fn": lambda x, factor: Bowl.objective(x, factor), "factor": 1.0, "unknown": 3},
    ]:
        chex.assert_trees_all_equal(update(tx, params, state, **keywords), wanted)


@probing
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tx, x, s: tx.update(x, s), "missing value, grad, value_fn"),
        (lambda tx, x, s: tx.update(x, s, x, value=1.0, value_fn=sum), "missing grad"),
        (lambda tx, x, s: tx.update(x, s, value=1.0, grad=x, value_fn=sum), "missing params"),
        (lambda tx, x, s: update(tx, x, s, value=x), "value must be a real scalar"),
        (
            lambda tx, x, s: update(tx, x, s, value_fn=abs),
            r"value_fn\(params\) must be a real scalar",
        ),
        (lambda tx, x, s: update(tx, x, s, value_fn=1.0), "must be a function"),
        (lambda tx, x, s: update(tx, x, s, grad=[x]), "grad has the structure"),
        (lambda tx, x, s: update(tx, x, s, grad=x[:1]), "grad has shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_call_shows_the_right_one(tx, call, message):
    params = jnp.arange(3.0)
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        jax.eval_shape(lambda x: call(tx, x, tx.init(x)), params)
    assert "value=value, grad=grad, value_fn=f" in str(caught.value)


@probing
def test_masking_points_to_freeze(tx):
    params = {"a": jnp.zeros(2), "b": jnp.zeros(2)}
    for wrapped in [
        optax.masked(tx, {"a": True, "b": False}),
        optax.partition({0: tx, 1: optax.set_to_zero()}, {"a": 0, "b": 1}),
    ]:
        with pytest.raises(ValueError, match=r"optax.chain\(optax.freeze\(mask\), tx\)"):
            update(wrapped, params, wrapped.init(params))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.adasgd(weight_decay=-1.0), "weight_decay must lie in"),
        (lambda: ag.adasgd(1e-3), "takes no learning rate"),
        (lambda: ag.adasgd(learning_rate=optax.constant_schedule(1.0)), "max_step="),
        (lambda: ag.adasgd(l2=jnp.ones(2)), "l2 must be one number"),
        (lambda: ag.adasgd(max_step=-1.0), "max_step must lie in"),
        (lambda: ag.adasgd(preconditioner="full"), "unknown preconditioner 'full'"),
        (lambda: ag.adasgd(preconditioner="matrix", projection=abs), "would move the solution"),
        (lambda: ag.adasgd().update(1.0, ag.adasgd().init(1.0)), "missing params"),
        (lambda: ag.eval_params(1.0, ag.adasgd().init(1.0)), "the state comes first"),
        (lambda: ag.adasgd(projection=optax.projections.projection_box), "functools.partial"),
        (lambda: ag.adasgd().init({"count": jnp.arange(2)}), r"params\['count'\] has type int32"),
        (lambda: ag.adasgd_classic(variance="other"), "unknown variance 'other'"),
        (lambda: ag.adasgd_classic(smoothing=1.0), "smoothing must lie in"),
        (lambda: ag.adasgd_classic(init_step=0.0), "init_step must lie in"),
        (lambda: ag.monitor(gamma_min=2), "gamma_min must lie in"),
        (lambda: ag.average_iterates("mean"), "weights must be a scheme"),
        (lambda: ag.make_step(abs, ag.adasgd), "must be an optax optimizer"),
        (lambda: jax.jit(ag.check)(ag.adasgd().init(1.0)), "outside jit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
