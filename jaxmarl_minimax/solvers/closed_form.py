"""Small games in closed form."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxmarl_minimax.solvers.certificate import MatrixSolution


def solve_2x2(payoff: Float[Array, "2 2"]) -> MatrixSolution:
    """Play the saddle point if there is one, and otherwise make the opponent indifferent."""
    # Quartering is exact, and keeps sums of differences from overflowing.
    a, b, c, d = (payoff[i, j] / 4 for i in range(2) for j in range(2))
    top, bottom = jnp.minimum(a, b), jnp.minimum(c, d)
    left, right = jnp.maximum(a, c), jnp.maximum(b, d)
    maxmin = jnp.maximum(top, bottom)
    saddle = maxmin >= jnp.minimum(left, right)
    poison = jnp.where(jnp.isfinite(a + b + c + d), 0, jnp.nan).astype(payoff.dtype)

    def strategy(first: Array, second: Array, odds: Array, against: Array) -> tuple[Array, Array]:
        """Mix at `odds` to `against`, which share a sign; at a saddle, take the safer action."""
        odds = jnp.where(saddle, first >= second, odds)
        against = jnp.where(saddle, second >= first, against)
        total = odds + against + poison
        return odds / total, against / total

    p, not_p = strategy(top, bottom, d - c, a - b)
    q, not_q = strategy(-left, -right, d - b, a - c)

    # Measured from the maxmin, so that a large offset does not swamp the differences.
    a, b, c, d = a - maxmin, b - maxmin, c - maxmin, d - maxmin
    lower = jnp.minimum(p * a + not_p * c, p * b + not_p * d)
    upper = jnp.maximum(q * a + not_q * b, q * c + not_q * d)
    return MatrixSolution(
        value=4 * (maxmin + (lower + upper) / 2),
        row=jnp.stack([p, not_p]),
        col=jnp.stack([q, not_q]),
        gap=4 * jnp.maximum(upper - lower, 0),
    )


def equalise(
    payoff: Float[Array, "3 3"], size: Int[Array, ""]
) -> tuple[Float[Array, ""], Float[Array, "3"], Float[Array, "3"]]:
    """The value and strategies that leave both players indifferent (Shapley and Snow 1950).

    Only the first `size` actions of each side take part, and the other payoffs must be zero. The
    result is an equilibrium only if no probability is negative or NaN, which the caller must check.
    """

    def entry(i: int, j: int) -> Array:
        # Ones on the unused diagonal give the smaller game's cofactors, with no branch.
        return payoff[i, i] + (size <= i) if i == j else payoff[i, j]

    def cofactor(i: int, j: int) -> Array:
        (a, b), (c, d) = ([entry((i + r) % 3, (j + k) % 3) for k in (1, 2)] for r in (1, 2))
        return jnp.where(size > max(i, j), a * d - b * c, 0)

    cofactors = [[cofactor(i, j) for j in range(3)] for i in range(3)]
    row, col = (
        jnp.stack([a + b + c for a, b, c in lines])
        for lines in (cofactors, zip(*cofactors, strict=True))
    )
    row, col = row / row.sum(), col / col.sum()
    return (row * payoff[:, 0]).sum(), row, col
