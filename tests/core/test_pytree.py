import dataclasses
import functools

import flax.struct
import jax
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.core.pytree import assign, untraced
from jaxmarl_minimax.results.settings import change
from tests.sweeps.walk import Walk, by_hand

HELP = {"help": "what it is for"}


@dataclasses.dataclass(frozen=True, slots=True)
class Base:
    inherited: float = dataclasses.field(default=1.0, metadata=HELP)


@jm.frozen
class Settings(Base):
    plain: float = dataclasses.field(default=1.0, metadata=HELP)
    not_static: float = dataclasses.field(default=1.0, metadata={"static": False})
    not_ours: float = dataclasses.field(default=1.0, metadata={"untraced": True})
    made: float = dataclasses.field(default_factory=float, metadata=HELP)
    named: float = dataclasses.field(default=1.0, kw_only=True, metadata=HELP)
    derived: float = dataclasses.field(default=1.0, init=False, metadata=HELP)
    size: int = jm.static(default=1, metadata=HELP)
    of_jax: int = dataclasses.field(default=1, metadata={"static": True, **HELP})
    of_flax: int = flax.struct.field(pytree_node=False, default=1)
    notes: str | None = untraced(metadata=HELP)

    def __post_init__(self):
        assign(self, derived=10 * self.plain)


LEAVES = {"inherited": 2, "plain": 3, "not_static": 4, "not_ours": 5, "made": 6, "named": 7}
STATICS = {"size": 8, "of_jax": 9, "of_flax": 10}


def test_every_kind_of_field_keeps_its_value_under_jit():
    settings = Settings(**LEAVES, **STATICS, notes="unseen")
    assert jax.tree.leaves(settings) == [*LEAVES.values(), 30]
    rebuilt = jax.jit(lambda x: x)(settings)
    assert dataclasses.asdict(rebuilt) == LEAVES | STATICS | {"derived": 30, "notes": None}
    unhelpful = [x.name for x in dataclasses.fields(Settings) if "help" not in x.metadata]
    assert unhelpful == ["not_static", "not_ours", "of_flax"]


def test_changing_one_field_keeps_the_others():
    changed = change(Settings(**LEAVES, **STATICS), "plain", 11)
    expected = LEAVES | STATICS | {"plain": 11, "derived": 110, "notes": None}
    assert dataclasses.asdict(changed) == expected


@jm.frozen
class Documented(Walk):
    drift: float = dataclasses.field(default=0.0, metadata={"untraced": True, **HELP})
    recipe: str = jm.static(default="plain", metadata=HELP)


def test_metadata_hides_no_field_from_a_grid_or_a_folder(tmp_path):
    sweep = functools.partial(jm.sweep, seeds=1, steps=50, progress=False)
    result = sweep(Documented(), grid={"drift": [1.0, 2.0]})
    assert result.final.distance.values.ravel().tolist() == [by_hand(0, 50, x) for x in (1, 2)]
    sweep(Documented(2.0), out=tmp_path)
    assert jm.load(tmp_path).settings["drift"] == 2
    with pytest.raises(FileExistsError, match="different drift, recipe;"):
        sweep(Documented(3.0, recipe="other"), out=tmp_path)


def test_an_attribute_that_jit_would_reset_is_refused():
    @jm.frozen
    class Scaled:
        rate: float
        scale = 1.0

        @functools.cached_property
        def twice(self):
            return 2 * self.rate

    record = Scaled(2.0)
    assert record.twice == jax.jit(lambda x: x.twice)(record) == 4
    assign(record, scale=3.0)
    with pytest.raises(ValueError, match=r"Scaled\.scale is set on an instance but is not a field"):
        jax.tree.leaves(record)


def test_a_change_that_would_spoil_another_field_is_refused():
    @jm.frozen
    class Converted:
        other: float = 0.0
        percent: float = 0.0
        length: dataclasses.InitVar[int] = 1
        table: np.ndarray = dataclasses.field(init=False)

        def __post_init__(self, length):
            assign(self, percent=self.percent / 100, table=np.ones(length))

    assert change(Converted(percent=50), "percent", 25).percent == 0.25
    for record, lost in ((Converted(percent=50), "percent"), (Converted(length=3), "table")):
        with pytest.raises(ValueError, match=f"other cannot be changed alone.* another {lost}"):
            change(record, "other", 1.0)
