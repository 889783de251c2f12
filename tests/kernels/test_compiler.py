"""Native code against plain XLA, and against NumPy where XLA is itself approximate."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxmarl_minimax.kernels import kernel, obstacles, read, write
from tests.kernels.generated import generate

pytestmark = pytest.mark.usefixtures("x64", "on_cpu")

FLOATS = [0, -0.0, 0.5, -0.5, 1, 1.5, 2.5, -2.5, -7, 300, 3e9, -3e9, 1e30, np.inf, -np.inf, np.nan]
FOR_ALL = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, lax.max, lax.min, jnp.add, jnp.multiply]
FOR_NUMBERS = [lax.sub, lax.div, lax.rem, jnp.remainder, lambda x, y: lax.clamp(-x, y, x)]
FOR_NUMBERS += [lambda x, _: (-x, jnp.abs(x), lax.sign(x), x**3, jnp.square(x))]
FOR_BITS = [jnp.bitwise_and, jnp.bitwise_or, jnp.bitwise_xor, lambda x, _: ~x]
FOR_INTEGERS = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
FOR_INTEGERS += [lambda x, y: (lax.clz(x), lax.population_count(x), x // y)]
FOR_FLOATS = [lax.nextafter, lambda x, _: (jnp.floor(x), jnp.ceil(x), jnp.round(x), lax.round(x))]
FOR_FLOATS += [lambda x, _: (jnp.isfinite(x), jnp.isnan(x), jnp.nan_to_num(x), jnp.trunc(x))]
DTYPES = [bool, np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64]


def natively(function, *args):
    traced = jax.jit(kernel(function)).trace(*args)
    assert obstacles(traced.jaxpr.jaxpr, "cpu") == []
    return traced.lower().compile()(*args)


def assert_as_xla(function, *args, rtol=0):
    with jax.numpy_rank_promotion("allow"):
        found, wanted = natively(function, *args), jax.jit(function)(*args)
    for i, (x, y) in enumerate(zip(*map(jax.tree.leaves, (found, wanted)), strict=True)):
        compare = functools.partial(np.testing.assert_allclose, rtol=rtol, atol=rtol)
        (compare if rtol else np.testing.assert_array_equal)(
            x, y, err_msg=f"result {i}", strict=True
        )


@pytest.mark.parametrize("seed", range(40))
def test_generated_programs(seed):
    program, batch = generate(seed)
    with jax.numpy_rank_promotion("allow"):
        found, plain = natively(jax.vmap(kernel(program)), *batch), jax.jit(program)
        for item, args in enumerate(zip(*batch, strict=True)):
            ours, wanted = [x[item] for x in found], plain(*args)
            if not all(map(functools.partial(np.array_equal, equal_nan=True), ours, wanted)):
                # XLA may miscompile one of these, and is right one operation at a time.
                wanted = program(*map(jnp.asarray, args))
            jax.tree.map(np.testing.assert_array_equal, ours, wanted)


@pytest.mark.parametrize("dtype", DTYPES)
def test_elementwise_operations_on_every_pair_of_awkward_numbers(dtype):
    kind = np.dtype(dtype).kind
    if kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [least, most, ~dtype(0), 0, 1, 2, 7, 8, 31, 32, 64, 100]
    else:
        values = FLOATS if kind == "f" else [False, True]
    own = {"b": FOR_BITS, "f": FOR_NUMBERS + FOR_FLOATS}.get(
        kind, FOR_NUMBERS + FOR_BITS + FOR_INTEGERS
    )

    def everything(x, y):
        return [f(x, y) for f in FOR_ALL + own], [x.astype(other) for other in DTYPES]

    x, y = np.meshgrid(*[np.array(values, dtype)] * 2)
    assert_as_xla(everything, x, y, rtol=1e-6 if kind == "f" else 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh"])
def test_polynomials_are_within_a_few_units_in_the_last_place(name, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.exp(rng.uniform(np.log(info.tiny) + 20, np.log(info.max) - 1, 20_000))
    ranges = [rng.uniform(-1, 1, 20_000) * scale for scale in (1e-3, 2, 20, 1.1 * np.log(info.max))]
    x = np.concatenate([FLOATS, [-1], sizes, -sizes, *ranges]).astype(dtype)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble)).astype(dtype)
    found = natively(getattr(jnp, name), x)
    np.testing.assert_allclose(found, exact, rtol=4 * info.eps, atol=1.001 * info.tiny)


def test_other_functions_of_floats():
    def everything(x):
        own = jnp.sin, jnp.cos, jnp.tan, jnp.arcsin, jnp.arccos, jnp.arctan, jnp.sinh, jnp.cosh
        more = jnp.arcsinh, jnp.arctanh, jnp.cbrt, jnp.exp2, jnp.sqrt, lax.rsqrt, lax.erf, lax.erfc
        nn = jax.nn.sigmoid, jax.nn.softplus, jax.nn.gelu, jax.nn.log_softmax, jax.nn.relu
        results = [f(x) for f in (*own, *more, *nn, lax.lgamma, lax.erf_inv, lax.cumlogsumexp)]
        return (
            results,
            x**-2,
            x**x,
            0.9 ** x.astype(np.int32),
            jnp.arctan2(x, 1 - x),
            jnp.arccosh(x),
        )

    assert_as_xla(everything, np.float32([-3, -1, -0.4, 1e-4, 0.2, 0.999, 1, 2.5]), rtol=1e-5)


@pytest.mark.parametrize("length", [1, 3, 7, 40, 300])
def test_everyday_array_functions(length):
    def everything(x, counts):
        loss = lambda x: jax.nn.logsumexp(jax.checkpoint(jnp.tanh)(x) * x[::-1])  # noqa: E731
        return (
            (
                x.mean(),
                x.std(),
                jnp.median(x),
                jnp.prod(x[:9]),
                jnp.cumprod(x[:9]),
                jnp.linalg.norm(x),
            ),
            (lax.top_k(x, 1), jnp.searchsorted(jnp.sort(x), x), jnp.interp(x, jnp.sort(x), x)),
            (jnp.bincount(counts, length=4), jnp.nonzero(counts, size=3), jnp.diff(x), x[:0].sum()),
            (jnp.einsum("i,j,j->i", x, x, x), jnp.tril(jnp.outer(x, x)), jnp.diag(x[:5])),
            (jax.grad(loss)(x), jnp.repeat(x, 2), jnp.select([x > 1, x > 0], [x, -x])),
        )

    rng = np.random.default_rng(length)
    assert_as_xla(everything, rng.normal(size=length), rng.integers(4, size=length), rtol=1e-9)


def test_jax_random_gives_its_own_numbers():
    def draws(key, step):
        keys = jax.random.split(jax.random.fold_in(key, step), (2, 3))
        walk = lambda key, _: (jax.random.split(key)[0], jax.random.uniform(key))  # noqa: E731
        return (
            [jax.random.bits(key, (3, 70), dtype) for dtype in (np.uint8, np.uint32, np.uint64)],
            [jax.random.key_data(x) for x in (keys, jax.random.key(-step), jax.random.key(2**40))],
            (jax.vmap(jax.random.normal)(keys[1]), jax.random.randint(keys[0, 2], (5,), -3, 9)),
            (jax.random.categorical(key, jnp.zeros(5)), jax.random.permutation(key, 9)),
            lax.scan(walk, key, length=3)[1],
        )

    assert_as_xla(draws, jax.random.key(7), np.int32(3), rtol=1e-9)


def test_a_table_can_be_given_twice_while_one_copy_is_written():
    def mark(table, same, i):
        table = lax.fori_loop(0, i, lambda k, table: write(table, -1, k), table)
        return table, read(same, 0) + read(table, 1)

    marked = jax.jit(lambda x: kernel(mark)(x + 1, x + 1, 2))(np.arange(500.0) + 4)
    assert (marked[0][0], marked[1]) == (-1, 4)


def test_tables_may_swap_places():
    def rotate(a, b, c, turns):
        return lax.fori_loop(
            0, turns, lambda i, x: (x[1], x[2].T, x[0].at[i].add(x[1][0])), (a, b, c)
        )

    assert_as_xla(rotate, *np.random.default_rng(0).integers(9, size=(3, 20, 20)), 5)


def test_a_large_constant_is_read_and_not_compiled_in():
    for table in np.random.default_rng(0).random((2, 100_000)):
        assert natively(lambda i, table=table: jnp.asarray(table)[i], 77_777) == table[77_777]


def test_long_float32_sums_do_not_drift():
    tenths = np.full((200_000, 5), 0.1, np.float32)
    sums = natively(lambda x: (x.sum(0), x.sum() / 5, x[:, 0].cumsum()[-1]), tenths)
    np.testing.assert_allclose(np.hstack(sums), 20_000, rtol=1e-6)


def test_zero_keeps_its_sign():
    assert_as_xla(
        lambda x: (1 / jnp.tanh(x), 1 / jnp.round(x), 1 / lax.sign(x)), np.array([0, -0.0])
    )


@pytest.mark.parametrize("function", [jnp.ones_like, jnp.positive, jnp.negative])
def test_a_scatter_that_applies_a_function(function):
    apply = lambda x, i: x.at[i].apply(function)  # noqa: E731
    np.testing.assert_array_equal(kernel(apply)(np.arange(5.0), 2), apply(jnp.arange(5.0), 2))
