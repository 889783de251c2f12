"""The translation of jaxprs, against JAX itself."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from jax import lax

import jaxmarl_minimax as jm
from jaxmarl_minimax.interop.to_onnx.translation import to_onnx
from jaxmarl_minimax.kernels.compiler.machine import UnsupportedError

RNG = np.random.default_rng(0)
TABLE = RNG.normal(size=(4, 6)).astype(np.float32)


def run(function, **inputs):
    types = {name: jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for name, x in inputs.items()}
    model = to_onnx(lambda named: function(**named), types, kept=inputs)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return dict(zip([x.name for x in model.graph.output], session.run(None, inputs), strict=True))


def assert_same(function, **inputs):
    found, expected = run(function, **inputs), jax.jit(jax.vmap(function))(**inputs)
    for name, x in expected.items():
        np.testing.assert_allclose(found[name], x, 2e-5, 2e-5, err_msg=name, strict=True)


def test_arithmetic():
    def function(x, i):
        names = "arctan cbrt ceil cos exp2 expm1 isfinite round sign sin sinh square tanh".split()  # noqa: SIM905
        activations = "elu gelu mish selu sigmoid softmax softplus standardize".split()  # noqa: SIM905
        small, word = i.astype(jnp.uint8), i.astype(jnp.uint32)
        return (
            {name: getattr(jnp, name)(x) for name in names}
            | {name: getattr(jax.nn, name)(x) for name in activations}
            | {
                "angle": jnp.arctan2(x, x[::-1]),
                "logs": jnp.log1p(abs(x) * 1e-6) * 1e6 + jnp.log2(abs(x)) + abs(x) ** x[0, 0],
                "remainders": x % 0.7 + i % 3 + i // jnp.where(i[::-1] == 0, 2, i[::-1]),
                "guarded": jnp.where(i == 0, 0, lax.div(jnp.int32(7), i)),
                "wraps": small * 77 + 9,
                "hash": (word ^ (word >> 3) ^ (word << 29)) * np.uint32(0x9E3779B1),
                "signed": (i >> 1) | ~i,
                "flags": jnp.where(x > 0, i > 0, (i < 2).all() ^ (x < -1).any(1, keepdims=True)),
                "extremes": jnp.stack([x.argmax(1), i.argmin(1), (i > 0).argmax(1), i.max(1)]),
                "running": x.cumsum(1) + lax.cummax(x, 0, reverse=True) + x.prod(),
            }
        )

    x, i = RNG.normal(size=(64, 4, 6)).astype(np.float32), RNG.integers(-9, 9, (64, 4, 6), np.int32)
    assert_same(function, x=x, i=i)


def test_indexing_and_control_flow():
    def function(x, i):
        def halve(loop):
            return loop[0] / 2, loop[1] + 1

        return {
            "pieces": jnp.concatenate([*jnp.split(x.T, 2)[::-1], jnp.tile(x[::2, 1], (1, 2))]),
            "padded": lax.pad(x, x[0, 0], [(1, -1, 1), (0, 2, 0)]),
            "rows": jnp.asarray(TABLE)[i] + x.at[i].get(mode="fill", fill_value=7.0),
            "along": jnp.take_along_axis(x, i[:, None], 1, mode="clip"),
            "window": lax.dynamic_slice(x, i[:2], (2, 3)),
            "written": lax.dynamic_update_slice(x, x[:2, :2], i[:2]).at[i].add(1),
            "sorted": jnp.sort(x)[:, :2] + lax.top_k(x, 2)[1] + jnp.argsort(i)[:, None],
            "products": jnp.einsum("ab,ac->acb", x, x) + (TABLE.T @ x)[None] + (x @ TABLE.T).sum(),
            "switch": lax.switch(i[0], [jnp.sin, jnp.zeros_like, jnp.negative], x),
            "halvings": lax.while_loop(lambda y: y[0] > 0.01, halve, (x[0, 0], 0))[1],
            "scan": lax.scan(lambda total, row: (total + row, total * row), x[0], x)[1],
            "constant": jnp.arange(3),
        }

    x, i = RNG.normal(size=(64, 4, 6)).astype(np.float32), RNG.integers(-6, 8, (64, 4), np.int32)
    assert_same(function, x=x, i=i)


class Layers(nn.Module):
    @nn.compact
    def __call__(self, image):
        x = nn.Conv(4, (3, 2), strides=(1, 2), feature_group_count=2)(image / 255)
        x = nn.avg_pool(x, (2, 2), padding="SAME") + nn.max_pool(x, (3, 1), padding="SAME")
        x = nn.LayerNorm()(x.reshape(-1, 4)) + nn.Embed(256, 4)(image[0, 0, :1])
        return nn.RNN(nn.OptimizedLSTMCell(3))(nn.MultiHeadAttention(2)(x)[None])[0]


def test_flax_layers():
    images = RNG.integers(0, 256, (16, 5, 6, 2), np.uint8)
    shapes = jax.eval_shape(Layers().init, jax.random.key(0), images[0])
    params = jax.tree.map(lambda x: RNG.normal(0, 0.5, x.shape).astype(x.dtype), shapes)
    assert_same(lambda image: {"y": Layers().apply(params, image)}, image=images)


@pytest.mark.parametrize(("real", "whole"), [(np.float32, np.int32), (np.float64, np.int64)])
def test_a_floats_bits_are_exact(real, whole, x64):
    info = np.finfo(real)
    powers = (2.0 ** np.arange(info.minexp, info.maxexp)).astype(real)
    anything = RNG.integers(1, np.iinfo(whole).max, 2000, whole).view(real)
    x = np.concatenate([powers, np.nextafter(powers, 0), anything[np.isfinite(anything)]])
    x = np.concatenate([x, -x, real([0, np.inf, -np.inf, np.nan])])
    found = run(lambda x, i: {"bits": x.view(whole), "float": i.view(real)}, x=x, i=x.view(whole))
    np.testing.assert_array_equal(found["bits"], x.view(whole))
    np.testing.assert_array_equal(found["float"], x)


def test_the_solver_gives_equilibria_despite_ties_and_penalties():
    games = RNG.normal(size=(4, 200, 4, 5)).astype(np.float32)
    games[1], games[2] = games[1].round(), games[2] * 1e-9
    games[3, :, 0] -= 1e12
    games = games.reshape(-1, 4, 5)
    found = run(lambda x: vars(jm.solve_matrix(x)), x=games)
    floor = np.einsum("ga,gab->gb", found["row"], games).min(1)
    ceiling = np.einsum("gb,gab->ga", found["col"], games).max(1)
    assert (abs(ceiling - floor) <= 1e-5 * np.ptp(games[:, 1:], (1, 2))).all()
    np.testing.assert_allclose(found["row"], jm.solve_matrix(games).row, atol=1e-6)


def test_only_what_an_output_needs_must_be_supported():
    x = np.ones((2, 3), np.float32)
    assert run(lambda x: {"y": (x + 1, lax.lgamma(x))[0]}, x=x)["y"].tolist() == [[2, 2, 2]] * 2
    with pytest.raises(UnsupportedError, match=r"^digamma, lgamma$"):
        run(lambda x: {"y": lax.lgamma(x) + lax.digamma(x)}, x=x)
