"""All that depends on JAX's version, or on details that JAX and XLA do not promise to keep."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.dtypes import prng_key
from jax.experimental.xla_metadata import set_xla_metadata

# fmt: off
_ENTRYWISE = frozenset([
    "abs", "add", "and", "clamp", "convert_element_type", "copy", "div", "eq", "ge", "gt", "le",
    "lt", "max", "min", "mul", "ne", "neg", "not", "or", "select_n", "sign", "sub",
])
# What XLA's CPU compiler can emit inside one kernel. It calls a library for most of the rest.
_INLINABLE = _ENTRYWISE | frozenset([
    "add_any", "argmax", "argmin", "atan2", "bitcast_convert_type", "broadcast_in_dim", "ceil",
    "closed_call", "concatenate", "cond", "cos", "custom_jvp_call", "custom_vjp_call",
    "custom_vmap_call", "dot_general", "dynamic_slice", "dynamic_update_slice", "erf", "erf_inv",
    "exp", "exp2", "expm1", "floor", "gather", "integer_pow", "iota", "is_finite", "jit", "log",
    "log1p", "logistic", "lt_to", "nextafter", "optimization_barrier", "pad", "pow",
    "random_bits", "random_fold_in", "random_seed", "random_split",
    "random_unwrap", "random_wrap", "reduce_and",
    "reduce_max", "reduce_min", "reduce_or", "reduce_prod", "reduce_sum", "rem", "reshape", "rev",
    "round", "rsqrt", "scan", "shift_left", "shift_right_arithmetic", "shift_right_logical",
    "sin", "slice", "split", "sqrt", "square", "squeeze", "stack", "stop_gradient", "tan", "tanh",
    "threefry2x32", "transpose", "unstack", "while", "xor",
])
# fmt: on
# In jax 0.12.2, a sum that YNNPACK shares among threads can lose a part, so it gets no sums.
OPTIONS = {
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"
    )
}
# A kernel cannot hold calls of YNNPACK, which XLA would use for sums and products.
ONE_KERNEL_OPTIONS = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
}


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def is_on_a_mesh(array: Any) -> bool:
    return not jax.typeof(array).sharding.mesh.empty


def varying_axes(value: jax.Array) -> frozenset[Any]:
    """The `shard_map` axes along which `value` differs."""
    return jax.typeof(value).manual_axis_type.varying


def full_precision() -> contextlib.AbstractContextManager[Any]:
    """Keeps GPUs and TPUs from rounding matrix products, unless the user chose a precision."""
    return jax.default_matmul_precision(jax.default_matmul_precision.value or "highest")


def fast_products(platform: str) -> contextlib.AbstractContextManager[Any]:
    """A CPU rounds no product anyway, and XLA has a slower kernel for one marked "highest"."""
    is_needless = platform == "cpu" and jax.default_matmul_precision.value == "highest"
    return jax.default_matmul_precision("default") if is_needless else contextlib.nullcontext()


@jax.custom_batching.custom_vmap
def in_any_lane(condition: jax.Array) -> jax.Array:
    """Whether `condition` holds in any lane of the enclosing `vmap`s. It is never batched."""
    return jnp.any(condition)


@in_any_lane.def_vmap
def _reduce_lanes(size: int, batched: Any, condition: jax.Array) -> tuple[jax.Array, bool]:
    return in_any_lane(condition), False


def nested_code(equation: Any) -> list[Any]:
    """The bodies of a traced loop, branch or call."""
    return [x for x in jax.tree.leaves(list(equation.params.values())) if hasattr(x, "eqns")]


def equations_of(trace: Any) -> Iterator[Any]:
    """The operations of traced code, with those of its loops, branches and calls."""
    for equation in trace.eqns:
        yield equation
        for nested in nested_code(equation):
            yield from equations_of(nested)


def fits_one_kernel(trace: Any) -> bool:
    """XLA aborts on some kernels that it cannot emit, so only tested versions are asked to."""
    names = {equation.primitive.name for equation in equations_of(trace)}
    return jax.__version_info__ < (0, 13) and names <= _INLINABLE


def as_one_kernel(function: Callable[..., Any], count: jax.Array, *arguments: Any) -> Any:
    """Has XLA's CPU compiler emit `function(count, *arguments)` as one piece of machine code.

    Otherwise its runtime starts a kernel for each group of operations, which costs a small
    problem far more than the arithmetic. `count` is an integer of at least zero that is known only
    at run time. Compile with `ONE_KERNEL_OPTIONS`.
    """

    def reading_all(count: jax.Array, *arguments: Any) -> Any:
        # XLA aborts on a kernel with an argument that nothing reads.
        leaves = jax.tree.leaves(arguments)
        plain = [jax.random.key_data(x) if jnp.issubdtype(x.dtype, prng_key) else x for x in leaves]
        read = sum(jnp.count_nonzero(x.ravel()[:1]).astype(count.dtype) for x in plain)
        return function(jnp.where(count < 0, read, count), *arguments)

    marks = {"xla_cpu_small_call": "true", "inlineable": "false"}
    return set_xla_metadata(jax.jit(reading_all)(count, *arguments), **marks)


def constants_of(trace: Any) -> Iterator[Any]:
    """The arrays and literals that traced code closes over."""
    yield from getattr(trace, "consts", ())
    for equation in trace.eqns:
        yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
        for nested in nested_code(equation):
            yield from constants_of(nested)


@jax.jit
def eigh(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """On a CPU one matrix at a time: batched calls side by side can deadlock XLA's pool."""
    in_turn = jax.custom_batching.sequential_vmap(lambda one: jnp.linalg.eigh(one))
    return jax.lax.platform_dependent(matrix, cpu=in_turn, default=jnp.linalg.eigh)


def is_entrywise(function: Callable[[Any], Any], tree: Any) -> bool:
    """Whether each entry of `function(tree)` can depend on one entry of `tree` only."""

    def follows(trace: Any, sources: list[Any]) -> list[Any]:
        """The leaf that each output comes from: None for a constant, and −1 for a mixture."""
        trace = getattr(trace, "jaxpr", trace)
        known = dict(zip(map(id, trace.invars), sources, strict=True))
        for equation in trace.eqns:
            inputs = [known.get(id(variable)) for variable in equation.invars]
            name, leaves = equation.primitive.name, set(inputs) - {None}
            if name in ("jit", "custom_jvp_call"):
                outputs = follows(nested_code(equation)[0], inputs)
            else:
                is_plain = name in _ENTRYWISE and len(leaves) == 1
                outputs = [(leaves.pop() if is_plain else -1) if leaves else None]
                outputs *= len(equation.outvars)
            known.update(zip(map(id, equation.outvars), outputs, strict=True))
        return [known.get(id(variable)) for variable in trace.outvars]

    numbers = list(range(len(jax.tree.leaves(tree))))
    found = follows(jax.make_jaxpr(function)(tree), numbers)
    return all(source in (number, None) for number, source in enumerate(found))


def with_automatic_sharding(function: Callable[..., Any], like: Any) -> Callable[..., Any]:
    """Lets XLA lay out the inside of `function` where the caller's mesh has explicit axes.

    Its result is sharded `like` that tree.
    """
    if not jax.sharding.get_abstract_mesh().explicit_axes:
        return function
    specs = jax.tree.map(lambda leaf: jax.typeof(leaf).sharding.spec, like)
    return jax.sharding.auto_axes(function, out_sharding=specs)
