"""The elementwise operations: those that a machine has, and the rest in terms of those."""

import functools
import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

LIBRARY_FUNCTIONS = {
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cos", "cosh", "erf",
    "erfc", "exp2", "lgamma", "log2", "nextafter", "pow", "sin", "sinh", "tan",
}  # fmt: skip
ELEMENTWISE = LIBRARY_FUNCTIONS | {
    "abs", "add", "and", "bitcast_convert_type", "clz", "convert_element_type", "div", "eq", "exp",
    "floor", "ge", "gt", "le", "log", "lt", "max", "min", "mul", "ne", "neg", "not", "or",
    "population_count", "rem", "select_n", "shift_left", "shift_right_arithmetic",
    "shift_right_logical", "sqrt", "sub", "xor",
}  # fmt: skip

_LOG_2 = math.log(2)
_LOG_2_HEAD = round(_LOG_2 * 2**12) / 2**12  # so short that its multiples are exact
_LOG_2_TAIL = 3.1946184945309415e-05


def scalar_functions(platform: str) -> dict[str, Callable[..., Array | tuple[Array, ...]]]:
    """A CPU's `exp` and `log` are polynomials, since a call into libm takes one lane at a time."""
    return COMPOSITES | ({"exp": _exp, "log": _log} if platform == "cpu" else {})


def _exp(x: Array, **_: object) -> Array:
    """With x = k log(2) + r and r small, exp(x) = 2 ** k * exp(r)."""
    info = jnp.finfo(x.dtype)
    # Adding this rounds to a whole number, and leaves that in the low bits.
    rounder = x.dtype.type(1.5 * 2.0**info.nmant)
    shifted = x * (1 / _LOG_2) + rounder
    k = shifted - rounder
    near_one = 1 + _small_expm1(x - k * _LOG_2_HEAD - k * _LOG_2_TAIL)
    usual = lax.bitcast_convert_type(_bits(near_one) + (_bits(shifted) << info.nmant), x.dtype)
    least, most = (np.nextafter(np.log(end), x.dtype.type(0)) for end in (info.tiny, info.max))
    return jnp.where((x >= least) & (x <= most), usual, jnp.where(x < 0, 0, x + jnp.inf))


def _expm1(x: Array, **_: object) -> Array:
    return jnp.where(jnp.abs(x) < _LOG_2 / 2, _small_expm1(x), jnp.exp(x) - 1)


def _small_expm1(x: Array) -> Array:
    """By Taylor's series, for |x| up to log(2) / 2."""
    terms = 7 if x.dtype == np.float32 else 13
    return x + x * x * _polynomial(x, [1 / math.factorial(k) for k in range(2, terms + 1)])


def _log(x: Array, **_: object) -> Array:
    """With x = 2 ** k * m and m near 1, log(m) = 2 atanh(s), where s = (m - 1) / (m + 1)."""
    info = jnp.finfo(x.dtype)
    power = (_bits(x) - _bits(jnp.asarray(math.sqrt(0.5), x.dtype))) >> info.nmant
    near_one = lax.bitcast_convert_type(_bits(x) - (power << info.nmant), x.dtype)
    f, k = near_one - 1, power.astype(np.int32).astype(x.dtype)
    s = f / (near_one + 1)
    terms = 5 if x.dtype == np.float32 else 11
    tail = s * s * _polynomial(s * s, [2 / (2 * n + 1) for n in range(1, terms)])
    usual = k * _LOG_2_HEAD + (f - (s * (f - tail) - k * _LOG_2_TAIL))
    special = jnp.where(x == 0, -jnp.inf, jnp.where(x > 0, x, jnp.nan))
    return jnp.where((x > 0) & (x < jnp.inf), usual, special)


def _log1p(x: Array, **_: object) -> Array:
    rounded = 1 + x
    lost = jnp.where((rounded > 0) & (rounded < jnp.inf), (x - (rounded - 1)) / rounded, 0)
    return jnp.log(rounded) + lost


def _tanh(x: Array, **_: object) -> Array:
    drop = jnp.expm1(-2 * jnp.abs(x))
    return _signed_as(x, drop / (2 + drop))


def _polynomial(x: Array, coefficients: Sequence[Array | float]) -> Array:
    """Lowest power first, by Estrin's scheme, whose chain of dependent steps is short."""
    while len(coefficients) > 1:
        pairs = [a + b * x for a, b in zip(coefficients[::2], coefficients[1::2], strict=False)]
        coefficients, x = [*pairs, *coefficients[2 * len(pairs) :]], x * x
    return jnp.asarray(coefficients[0])


def _signed_as(x: Array, size: Array) -> Array:
    return jnp.where(_bits(x) < 0, -jnp.abs(size), jnp.abs(size))


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, np.dtype(f"i{x.dtype.itemsize}"))


def ordinal(x: Array) -> Array:
    """Integers that sort as XLA's total order does: -NaN, -inf, -0, 0, inf, NaN."""
    if x.dtype.kind != "f":
        return x
    bits = _bits(x)
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _horner(x: Array, *coefficients: Array, **_: object) -> Array:
    return functools.reduce(lambda total, term: total * x + term, coefficients[::-1])


def _integer_pow(x: Array, *, y: int) -> Array:
    if y < 0:
        return 1 / _integer_pow(x, y=-y)
    if y < 2:
        return x if y else jnp.ones_like(x)
    half = _integer_pow(x, y=y // 2)
    return half * half * x if y % 2 else half * half


def _round(x: Array, *, rounding_method: lax.RoundingMethod) -> Array:
    size = jnp.abs(x)
    below = jnp.floor(size)
    tie_goes_up = rounding_method == lax.RoundingMethod.AWAY_FROM_ZERO or below != 2 * jnp.floor(
        below / 2
    )
    rounded = jnp.where(
        (size - below > 0.5) | ((size - below == 0.5) & tie_goes_up), below + 1, below
    )
    return _signed_as(x, rounded)


def _threefry(k0: Array, k1: Array, x0: Array, x1: Array) -> tuple[Array, Array]:
    """Threefry-2x32-20 (Salmon et al. 2011), which is behind `jax.random`."""
    keys, rotations = (k0, k1, k0 ^ k1 ^ np.uint32(0x1BD11BDA)), ((13, 15, 26, 6), (17, 29, 16, 24))
    x0, x1 = x0 + k0, x1 + k1
    for group in range(1, 6):
        for bits in rotations[(group - 1) % 2]:
            x0 += x1
            x1 = (x1 << bits | x1 >> (32 - bits)) ^ x0
        x0, x1 = x0 + keys[group % 3], x1 + keys[(group + 1) % 3] + group
    return x0, x1


COMPOSITES: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    "add_any": lax.add,
    "ceil": lambda x: -lax.floor(-x),
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
    "eq_to": lambda x, y: ordinal(x) == ordinal(y),
    "expm1": _expm1,
    "fmuladd": lambda x, y, z: x * y + z,
    "integer_pow": _integer_pow,
    "is_finite": lambda x: lax.abs(x) < np.inf,
    "le_to": lambda x, y: ordinal(x) <= ordinal(y),
    "log1p": _log1p,
    "logistic": lambda x, **_: 1 / (1 + jnp.exp(-x)),
    "lt_to": lambda x, y: ordinal(x) < ordinal(y),
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "polynomial": _horner,
    "round": _round,
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "sign": lambda x: jnp.where(x > 0, 1, jnp.where(x < 0, np.array(-1).astype(x.dtype), x)),
    "square": lambda x: x * x,
    "tanh": _tanh,
    "threefry2x32": _threefry,
}
