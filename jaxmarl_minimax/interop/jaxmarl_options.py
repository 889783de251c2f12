"""A JaxMARL environment from its name and options, which are checked, as JaxMARL does not."""

import functools
import inspect
import numbers
from collections.abc import Hashable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.interop.extras import require, silenced
from jaxmarl_minimax.interop.jaxmarl_rules import Env

# MPE reads these from **kwargs, so that no signature shows them.
_MPE_ARRAYS = (
    *("rad", "moveable", "silent", "collide", "mass"),
    *("accel", "max_speed", "u_noise", "c_noise"),
)
_MPE_NUMBERS = "damping", "contact_force", "contact_margin"
_SET_BY_SCENARIO = (
    *("num_allies", "num_enemies"),
    *("smacv2_position_generation", "smacv2_unit_type_generation"),
)


class Options(dict[str, object]):
    """Keyword arguments that compare and hash by value, arrays included, as a static field must."""

    @classmethod
    def of(cls, given: Mapping[str, object] | None) -> "Options":
        """A copy. An option that is None keeps JaxMARL's default."""
        chosen = {name: value for name, value in (given or {}).items() if value is not None}
        return cls(jax.tree.map(lambda leaf: leaf, chosen))

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Options) and self._key == other._key

    def __ne__(self, other: object) -> bool:
        return not self == other

    @functools.cached_property
    def _key(self) -> Hashable:
        leaves, structure = jax.tree.flatten(dict(self))
        return structure, tuple(map(_hashable, leaves))


@functools.cache
def make(name: str, options: Options) -> Env:
    """One object for equal arguments, since JaxMARL compiles its methods again for each."""
    arguments = _arguments(name, options) if options else {}
    with silenced(), jax.ensure_compile_time_eval():
        return require("jaxmarl", "jaxmarl").make(name, **arguments)


@functools.cache
def defaults_of(name: str) -> dict[str, object]:
    """The options of an environment's constructor, and of those that it passes the rest to."""
    classes, kind = require("jaxmarl.environments", "jaxmarl"), _class_of(name)
    found: dict[str, object] = {}
    passes_to = [classes.SMAX] if name.endswith("EnemySMAX") else kind.__mro__[1:]
    for cls in (kind, *passes_to):
        parameters = inspect.signature(cls).parameters.values()
        found = {x.name: x.default for x in parameters if x.kind is not x.VAR_KEYWORD} | found
        if cls is classes.SimpleMPE:
            return dict.fromkeys(_MPE_ARRAYS + _MPE_NUMBERS) | found
        if all(x.kind is not x.VAR_KEYWORD for x in parameters):
            break
    return found


def _class_of(name: str) -> type:
    """The registry is a function, so most classes are known only by building one."""
    named = getattr(require("jaxmarl.environments", "jaxmarl"), name, None)
    return named if isinstance(named, type) else type(make(name, Options()))


def _arguments(name: str, options: Options) -> dict[str, object]:
    defaults, arguments = defaults_of(name), {}
    for option, value in options.items():
        checks.check_choice("option", option, defaults)
        default, named = defaults[option], _named_values(name, option)
        if isinstance(value, str) and named:
            checks.check_choice(option, value, named)
            value = named[value]
        elif isinstance(default, Array) or option in _MPE_ARRAYS:
            value = _concrete_array(value)
        elif isinstance(default, bool):
            checks.check_flag(option, value)
        elif isinstance(default, int) and option.startswith(("num_", "max_steps")):
            checks.check_count(option, value, 0)
        elif isinstance(default, numbers.Real) and not isinstance(value, numbers.Real | Array):
            raise ValueError(f"{option} must be a number, not {value!r}")
        arguments[option] = value
    if "scenario" in options and (ignored := [x for x in _SET_BY_SCENARIO if x in options]):
        raise ValueError(f"a scenario decides {ignored[0]}, so give one or the other")
    return arguments


def _named_values(name: str, option: str) -> Mapping[str, object]:
    """What text may stand for, where JaxMARL wants an object or would accept any word."""
    if name.endswith("SMAX") and option == "scenario":
        return require("jaxmarl.environments.smax.smax_env", "jaxmarl").MAP_NAME_TO_SCENARIO
    if name.endswith("SMAX") and option == "attack_mode":
        return {mode: mode for mode in ("closest", "random")}
    if (name, option) == ("overcooked", "layout"):
        return require("jaxmarl.environments", "jaxmarl").overcooked_layouts
    return {}


def _concrete_array(value: object) -> Array:
    with jax.ensure_compile_time_eval():
        return jnp.asarray(value)


def _hashable(leaf: object) -> Hashable:
    if isinstance(leaf, np.ndarray | Array):
        return str(leaf.dtype), leaf.shape, leaf.tobytes()
    return (type(leaf), leaf) if isinstance(leaf, Hashable) else id(leaf)
