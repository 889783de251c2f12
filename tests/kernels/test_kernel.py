import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxmarl_minimax.kernels import kernel
from jaxmarl_minimax.kernels.philox import philox, random_loop


@kernel
def halvings(number, floor, unused):
    """A loop whose length differs from item to item."""
    step = lambda loop: (loop[0] / 2, loop[1] + 1)  # noqa: E731
    return lax.while_loop(lambda loop: loop[0] > floor, step, (number, jnp.int32(0)))[1]


def test_nested_batches_share_and_map_their_arguments():
    numbers, floors = 2.0 ** np.arange(3, 8), np.array([1.0, 2.0, 4.0])
    counts = jax.vmap(jax.vmap(halvings, (0, None, None)), (None, 0, None))(numbers, floors, 0)
    np.testing.assert_array_equal(counts, np.log2(numbers / floors[:, None]))


@pytest.mark.parametrize("size", [0, 1])
def test_tiny_batches(size):
    assert jax.vmap(halvings, (0, None, None))(np.full(size, 8.0), 1.0, 0).tolist() == [3] * size


def test_it_runs_with_jit_disabled():
    with jax.disable_jit():
        assert halvings(8.0, 1.0, 0) == 3


def test_float64_stays_inside():
    assert kernel(lambda x: ((x.astype(jnp.float64) + 1e-12) - x).astype(x.dtype))(1.0) > 0
    assert jnp.zeros(1).dtype == np.float32


def test_an_operation_with_no_native_form_still_works():
    matrices = np.random.default_rng(0).random((3, 5, 5), np.float32) + 5 * np.eye(
        5, dtype=np.float32
    )
    np.testing.assert_allclose(
        jax.vmap(kernel(jnp.linalg.inv))(matrices), np.linalg.inv(matrices), atol=1e-6
    )


@pytest.mark.parametrize("shape", [(33, 2), (70, 90), (3, 4100)], ids=str)
def test_long_reductions_give_numpys_answers(shape):
    def summaries(x):
        return x.sum(0), x.max(1), x.min(), (x > -99).all(0), (x > 98).any(1)

    numbers = np.random.default_rng(0).integers(-99, 100, shape).astype(np.float32)
    inside_a_branch = kernel(
        lambda x: lax.cond(x[0, 0] < 100, summaries, lambda x: summaries(-x), x)
    )
    jax.tree.map(np.testing.assert_array_equal, inside_a_branch(numbers), summaries(numbers))


@pytest.mark.parametrize("word", [0, 0xFFFFFFFF])
def test_philox_gives_the_published_vectors(word):
    published = {
        0: [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
        0xFFFFFFFF: [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
    }
    words = kernel(philox)(np.full(2, word, np.uint32), *[np.uint32(word)] * 4)
    assert list(map(int, words)) == published[word]


def test_random_loop_hands_each_step_its_own_words():
    key, steps = np.array([1, 2], np.uint32), np.arange(50, 300, dtype=np.int32)

    @kernel
    def checksum(key, start, stop):
        add = lambda step, words, total: total + words[2] * jnp.uint32(step)  # noqa: E731
        return random_loop(key, start, stop, add, jnp.uint32(0))

    expected = (kernel(philox)(key, steps)[2] * steps.astype(np.uint32)).sum()
    assert checksum(key, np.int32(50), np.int32(300)) == expected


@pytest.mark.slow
def test_batches_can_be_split_over_devices():
    program = """
        import jax, numpy as np, jaxmarl_minimax as jm
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", 2)
        games = np.random.default_rng(0).random((8, 3, 4), np.float32)
        mesh, spec = Mesh(jax.devices(), "games"), PartitionSpec("games")
        split = jax.device_put(games, NamedSharding(mesh, spec))
        mapped = jax.jit(jax.shard_map(jm.solve_matrix, mesh=mesh, in_specs=spec, out_specs=spec))
        for solution in (jm.solve_matrix(split), mapped(split)):
            np.testing.assert_allclose(solution.value, jm.solve_matrix(games).value, atol=1e-6)
    """
    assert subprocess.run([sys.executable, "-c", textwrap.dedent(program)]).returncode == 0
