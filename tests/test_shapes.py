import jax.numpy as jnp
import pytest
from jax import Array
from jaxtyping import Float, TypeCheckError, jaxtyped

import jaxmarl_minimax as jm
from jaxmarl_minimax.solvers.certificate import value_bounds
from tests.shapes import HOOKED, on_return


@pytest.mark.skipif(not HOOKED, reason="needs Python 3.14")
def test_a_wrong_shape_is_caught_though_it_would_broadcast():
    payoff = jnp.ones((2, 3))
    assert value_bounds(payoff, jnp.ones(2) / 2, jnp.ones(3) / 3) == (1, 1)
    with pytest.raises(TypeCheckError, match="value_bounds"):
        value_bounds(payoff, jnp.ones(1), jnp.ones(3) / 3)


def test_a_result_of_the_wrong_shape_is_caught():
    @jaxtyped(typechecker=on_return)
    def row_sums(table: Float[Array, "m n"]) -> Float[Array, "m"]:
        return table.sum(0)

    with pytest.raises(TypeCheckError, match="row_sums"):
        row_sums(jnp.ones((2, 3)))


def test_bad_input_still_meets_the_packages_own_error():
    with pytest.raises(ValueError, match="game must be a MarkovGame"):
        jm.solve_game("soccer")
