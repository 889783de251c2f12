"""Random programs of ordinary JAX, whose arithmetic is exact, so that two compilers must agree.

Arrays hold small whole numbers, with some NaN. Indices are often out of range. Old versions of a
table stay in use after it is written, inside and outside branches and loops.
"""

import random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

SMALL_SHAPES = [(3,), (5,), (2, 2), (3, 5), (6, 3), (20,), (4, 1, 6)]
LARGE_SHAPES = [(37, 5), (9, 35), (150,), (70, 2), (7, 5, 6), (13, 13)]


def generate(seed, shapes=SMALL_SHAPES + LARGE_SHAPES, length=12):
    """A function from tables to tables of the same shapes and more, and a batch of 3 arguments."""
    rng = np.random.default_rng(seed)
    chosen = [shapes[i] for i in rng.integers(len(shapes), size=2)]
    tables = [rng.integers(-9, 10, (3, *x)).astype(np.float32) for x in [*chosen, chosen[0]]]
    tables[1][rng.random(tables[1].shape) < 0.02] = np.nan

    def program(*tables):
        writer = _Writer(random.Random(seed), list(tables), depth=0)
        return [*writer.results(length, tables), writer.array()]

    return program, tables


class _Writer:
    def __init__(self, rng, arrays, depth):
        self.rng, self.arrays, self.depth = rng, arrays, depth

    def results(self, length, like):
        simple = [self.elementwise, self.view, self.read, self.write, self.write, self.scatter]
        simple += [self.reduce, self.join, self.product, self.order, self.guarded_write]
        nested = (
            [self.branch, self.branch, self.loop, self.scan, self.batched_loop]
            if self.depth < 2
            else []
        )
        for _ in range(length):
            made = self.rng.choice(simple + nested)()
            self.arrays += [x for x in jax.tree.leaves(made) if x.ndim and 0 < x.size < 2000]
        return [self.array(x.shape) for x in like]

    def array(self, shape=None):
        """More often a recent one."""
        fitting = [x for x in self.arrays if shape in (None, x.shape)]
        return fitting[-1 - int(len(fitting) * self.rng.random() ** 2)]

    def number(self):
        x = self.array()
        return x[tuple(map(self.rng.randrange, x.shape))]

    def index(self):
        return self.number().astype(np.int32) * self.rng.choice([1, 1, 5])

    def indices(self):
        return self.array().ravel()[: self.rng.choice([1, 3, 6, 20])].astype(np.int32)

    def block(self, shape):
        return jnp.resize(self.array(), tuple(shape))

    def elementwise(self):
        x = self.array()
        y = self.rng.choice([lambda: self.array(x.shape), self.number, lambda: x[:1]])()
        functions = [jnp.add, jnp.subtract, jnp.multiply, jnp.maximum, jnp.minimum]
        functions.append(lambda x, y: jnp.where(x > y, -y, jnp.abs(x)))
        return _small(self.rng.choice(functions)(x, y))

    def view(self):
        x = self.array()
        views = [x.T, x[::-1], x.ravel(), x[1:], x[..., ::2], x.reshape(x.shape[::-1]), x[None]]
        return self.rng.choice([*views, lax.stop_gradient(x), list(x[:2]), jnp.array_split(x, 2)])

    def read(self):
        x, mode = self.array(), self.rng.choice(["fill", "clip"])
        sizes = [self.rng.randint(1, length) for length in x.shape]
        return self.rng.choice(
            [
                lambda: x[self.index()],
                lambda: x[..., self.index()],
                lambda: jnp.take(x, self.indices(), self.rng.randrange(x.ndim), mode=mode),
                lambda: jnp.take_along_axis(x, self.array(x.shape).astype(np.int32), -1),
                lambda: lax.dynamic_slice(x, [self.index() for _ in sizes], sizes),
            ]
        )()

    def write(self, x=None):
        x = self.array() if x is None else x
        if self.rng.random() < 0.2:
            block = self.block([self.rng.randint(1, length) for length in x.shape])
            return lax.dynamic_update_slice(x, block, [self.index() for _ in x.shape])
        index = tuple(self.index() for _ in range(self.rng.randint(1, x.ndim)))
        value = self.rng.choice([lambda: self.block(x.shape[len(index) :]), lambda: x[index[::-1]]])
        return getattr(x.at[index], self.rng.choice(["set", "add", "max"]))(_small(value()))

    def guarded_write(self):
        x = self.array()
        once = self.write(x)
        versions = [x, once, self.write(once), self.write(x)]
        return jnp.where(self.number() > 0, *self.rng.sample(versions, 2))

    def scatter(self):
        x, indices = self.array(), self.indices()
        combine = getattr(x.at[indices], self.rng.choice(["add", "min", "subtract"]))
        mode = self.rng.choice(["drop", "clip"])
        return _small(combine(self.block((len(indices), *x.shape[1:])), mode=mode))

    def reduce(self):
        x = self.array()
        axis = self.rng.randrange(x.ndim)
        if self.rng.random() < 0.3:
            cumulative = self.rng.choice([lax.cumsum, lax.cummax])
            return _small(cumulative(x, axis, reverse=self.rng.random() < 0.5))
        function = self.rng.choice([jnp.sum, jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.all])
        axis = self.rng.choice([axis, axis, None])
        return _small(function(x, axis, keepdims=True).astype(x.dtype))

    def join(self):
        x = self.array()
        padding = [
            (self.rng.randint(0, 2), self.rng.randint(-1, 1), self.rng.choice([0, 0, 1]))
            for _ in x.shape
        ]
        return self.rng.choice(
            [
                lambda: jnp.concatenate([x, self.array(x.shape)], self.rng.randrange(x.ndim)),
                lambda: jnp.stack([self.array(x.shape), x], self.rng.randint(0, x.ndim)),
                lambda: lax.pad(x, self.number(), padding),
                lambda: jnp.roll(x, self.index(), 0),
                lambda: jax.nn.one_hot(self.indices(), 6, dtype=x.dtype),
            ]
        )()

    def product(self):
        x = self.array()
        return _small(x @ self.block((x.shape[-1], self.rng.choice([1, 3, 6]))))

    def order(self):
        x = self.array()
        axis = self.rng.randrange(x.ndim)
        return [jnp.sort(x, axis), jnp.argsort(x, axis).astype(x.dtype)]

    def inner(self, arrays, like):
        """The same code each time that it is traced."""
        seed, outer = self.rng.random(), list(self.arrays)
        return lambda *own: _Writer(
            random.Random(seed), [*outer, *arrays, *own], self.depth + 1
        ).results(random.Random(seed).randint(0, 4), like)

    def branch(self):
        like = [self.array() for _ in range(2)]
        return lax.switch(
            self.index(), [self.inner(like, like) for _ in range(self.rng.randint(2, 3))]
        )

    def loop(self):
        start = [self.array() for _ in range(self.rng.randint(1, 3))]
        body = self.inner([], start)
        return lax.fori_loop(np.int32(0), self.index() % 4, lambda _, carry: body(*carry), start)

    def batched_loop(self):
        def count_down(row):
            return lax.while_loop(lambda row: row.ravel()[0] > 0, lambda row: row - 7, row)

        return _small(jax.vmap(count_down)(self.array()))

    def scan(self):
        start, rows = self.array(), self.block((3, 4))
        body = self.inner([], [start, rows[0]])
        step = lambda carry, row: tuple(body(row, carry))  # noqa: E731
        return lax.scan(step, start, rows, reverse=self.rng.random() < 0.5)


def _small(x):
    return jnp.clip(x, -40, 40)
