"""A trained policy as an ONNX file, which runs without JAX."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import View
from jaxmarl_minimax.core.files import atomic_write
from jaxmarl_minimax.core.pytree import by_path, from_paths, is_key
from jaxmarl_minimax.envs.teams import Environment, as_teams
from jaxmarl_minimax.interop.extras import require
from jaxmarl_minimax.kernels.compiler.machine import UnsupportedError
from jaxmarl_minimax.learners.policy import Policy, as_probabilities, likeliest
from jaxmarl_minimax.metrics.rollouts import rollout

if TYPE_CHECKING:
    from onnx import ModelProto, ValueInfoProto

Inputs = dict[str, PyTree]  # the parts of a `View`, and `actions_taken`
Checked = tuple["ModelProto", Bool[np.ndarray, "batch"]]  # a model, and on which inputs it agrees

_CHECKED, _MOST_NUMBERS, _STEPS = 4096, 2**24, 64
_LEAST_AGREEMENT, _TOLERANCE = 0.999, 1e-3


class Exported(NamedTuple):
    """What `export` wrote.

    Attributes:
        inputs: By name, each one's type and shape, such as `float32[batch, 4]`.
        outputs: Likewise.
        checked: How many inputs the file and the policy were both run on.
        agreement: The share of those on which they gave the same.
    """

    inputs: dict[str, str]
    outputs: dict[str, str]
    checked: int
    agreement: float


def export(
    policy: Policy | Float[Array | np.ndarray, "S A"],
    path: str | os.PathLike[str],
    *,
    env: Environment | None = None,
    from_state: bool = False,
) -> Exported:
    """Write a trained policy as ONNX, once onnxruntime has been seen to agree with it.

    The file takes `observation`, `[batch, features]`. A lone team's gives `actions`, `[batch]`, and
    any other `probabilities`, `[batch, actions]`. A mask and a memory are further inputs, and the
    next memory is a further output. It needs the extra `onnx`.

    Args:
        policy: From `result.policy`. A `MarkovGame`'s is a table, and its file takes `state`.
        path: The file, which is left as it was if the check fails.
        env: Where to play the episodes that the check uses. Without one it uses random numbers,
            except in a two-player game, which the policy knows.
        from_state: In a two-player game, whether the file takes the state, and works out the
            features itself. It does so anyway if the policy needs more of the state than those.

    Returns:
        The file's `inputs` and `outputs`, each a dictionary from names to types and shapes; how
        many inputs were `checked`; and the `agreement` on them.

    Example:
        >>> import numpy as np, jaxmarl_minimax as jm
        >>> jm.export(np.array([[0.25, 0.75], [1.0, 0.0]]), "policy.onnx").outputs
        {'probabilities': 'float32[batch, 2]'}
    """
    for module in ("onnx", "onnxruntime"):
        require(module, "onnx")
    checks.check_flag("from_state", from_state)
    model, agrees = (
        _of_network(policy, env, from_state) if isinstance(policy, Policy) else _of_table(policy)
    )
    if agrees.mean() < _LEAST_AGREEMENT:
        raise ValueError(
            f"{path} was not written: it agrees with the policy on only {agrees.mean():.1%} of"
            f" {len(agrees):,} inputs. Each agent's answer must depend on its own inputs alone, and"
            " not on rounding, as it does in half precision"
        )
    with atomic_write(Path(path).expanduser()) as draft:
        draft.write_bytes(model.SerializeToString())
    taken, given = _described(model.graph.input), _described(model.graph.output)
    return Exported(taken, given, len(agrees), float(agrees.mean()))


def _of_network(policy: Policy, env: Environment | None, from_state: bool) -> Checked:
    if from_state and policy.team.game is None:
        raise ValueError("from_state is for a two-player game, whose players see its state")
    _check_finite(policy.params)
    inputs = _examples(policy, env)
    model = _translated(policy, inputs, from_state)
    if not from_state and any(x.name.partition("/")[0] == "state" for x in model.graph.input):
        model = _translated(policy, inputs, from_state=True)
    expected = jax.jit(lambda policy, inputs: _outputs(policy, inputs, False))(policy, inputs)
    return model, _agrees(model, by_path(inputs), expected)


def _of_table(policy: object) -> Checked:
    from jaxmarl_minimax.interop.to_onnx.translation import to_onnx

    if not isinstance(policy, Array | np.ndarray) or policy.ndim != 2:
        given = f"an array of shape {policy.shape}" if hasattr(policy, "shape") else repr(policy)
        raise ValueError(
            f"policy must be one that was trained, from result.policy: a network's, or a table"
            f" [states, actions]; not {given}"
        )
    _check_finite(table := jnp.asarray(policy, float))
    states, types = jnp.arange(len(table), dtype=jnp.int32), jax.ShapeDtypeStruct((), np.int32)
    model = to_onnx(lambda x: {"probabilities": table[x["state"]]}, {"state": types})
    return model, _agrees(model, {"state": states}, {"probabilities": table})


def _check_finite(numbers: PyTree) -> None:
    if not all(is_key(x) or np.isfinite(x).all() for x in jax.tree.leaves(numbers)):
        raise ValueError("this policy's numbers are not all finite, so its run has failed")


def _outputs(policy: Policy, inputs: Inputs, from_state: bool) -> dict[str, Array]:
    """By name, what the file is to give for a batch."""
    view = View(**{name: inputs[name] for name in View._fields})
    if policy.team.game is not None:
        implied = policy.team.view_of(view.state)._replace(memory=view.memory)
        view = implied if from_state else implied._replace(observation=view.observation)
    decision = policy.decide(view)
    if policy.greedy:
        taken = likeliest(decision).astype(jnp.int32)
        answer = {"actions": taken}
    else:
        taken = inputs["actions_taken"]
        answer = {"probabilities": as_probabilities(decision, policy.team.actions)}
    return by_path(answer | {"next_memory": policy.remember(view, taken)})


def _translated(policy: Policy, inputs: Inputs, from_state: bool) -> "ModelProto":
    from jaxmarl_minimax.interop.to_onnx.translation import to_onnx

    main = by_path({key: inputs[key] for key in ["state" if from_state else "observation"]})
    named = main | by_path(inputs)  # in this order, so that the file's first input is the main one
    kept = [k for k, x in (main | by_path({"memory": inputs["memory"]})).items() if not is_key(x)]
    types = {name: jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for name, x in named.items()}
    one = jax.tree.map(lambda x: x[:1], inputs)

    def for_one(item: Mapping[str, Array]) -> dict[str, Array]:
        batch = from_paths(one, {name: x[None] for name, x in item.items()})
        return {name: x[0] for name, x in _outputs(policy, batch, from_state).items()}

    try:
        model = to_onnx(for_one, types, kept)
    except UnsupportedError as error:
        raise ValueError(f"this policy uses {error}, which export cannot write as ONNX") from None
    model.graph.output.sort(key=lambda x: x.name.startswith("next_memory"))  # the answer first
    return model


def _agrees(
    model: "ModelProto", inputs: Mapping[str, Array], expected: Mapping[str, Array]
) -> Bool[np.ndarray, "batch"]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised anyway
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        found = session.run(
            list(expected), {x.name: np.asarray(inputs[x.name]) for x in model.graph.input}
        )
    except Exception as error:  # they have no common class of their own
        raise ValueError(f"onnxruntime cannot run this policy: {error}") from error
    close = [
        np.isclose(x, y, _TOLERANCE, _TOLERANCE, equal_nan=True) if x.dtype.kind == "f" else x == y
        for x, y in zip(found, map(np.asarray, expected.values()), strict=True)
    ]
    return np.all([x.reshape(len(x), -1).all(1) for x in close], 0)


def _examples(policy: Policy, env: Environment | None) -> Inputs:
    """Inputs to check on. Their memory is of a few other views."""
    rng, team = np.random.default_rng(0), policy.team
    env = env if team.game is None else team.game
    view = _random_views(policy, rng) if env is None else _played_views(policy, env, rng)
    count = len(jax.tree.leaves(view)[0])
    taken, memory = (
        rng.integers(team.actions, size=count, dtype=np.int32),
        policy.initial_memory(count),
    )
    for shift in range(0 if memory is None else 3):
        earlier = jax.tree.map(lambda x, by=shift + 1: jnp.roll(x, by, 0), view)
        memory = jax.jit(Policy.remember)(policy, earlier._replace(memory=memory), taken)
    return view._replace(memory=memory)._asdict() | {"actions_taken": taken}


def _played_views(policy: Policy, env: Environment, rng: np.random.Generator) -> View:
    """The other teams play at random, and in a two-player game both do, to reach more states."""
    teams, game, name = as_teams(env), policy.team.game, policy.team.name
    players: dict[str, PyTree] = dict.fromkeys(teams.names, "random")
    if game is None:
        checks.check_choice("team", name, teams.names)
        players[name] = policy
    steps = min(teams.horizon, _STEPS)
    episodes = -(-_CHECKED // (steps * policy.team.agents))
    states = rollout(env, players, episodes, horizon=steps).states

    @jax.jit
    def views(states: PyTree) -> View:
        seen = jax.vmap(jax.vmap(teams.observe))(states)[name if game is None else "row"]
        seen = jax.tree.map(
            lambda x: jax.lax.collapse(x, 0, 3), seen._replace(global_features=None)
        )
        chosen = rng.permutation(len(jax.tree.leaves(seen)[0]))[:_CHECKED]
        return jax.tree.map(lambda x: x[chosen], seen)

    return views(states)


def _random_views(policy: Policy, rng: np.random.Generator) -> View:
    """Each agent's real numbers are of one size, from 0.01 to 100. Whole ones are 0 or 1."""
    if policy.layout is None:
        raise ValueError("this policy does not know the types of its observations, so pass env")
    structure, types = policy.layout
    count = min(_CHECKED, max(_MOST_NUMBERS // sum(x.size for x in types), 2))
    scale = 10 ** rng.uniform(-2, 2, count)

    def drawn(like: jax.ShapeDtypeStruct) -> Array:
        noise = rng.normal(size=(count, *like.shape))
        real = jnp.issubdtype(like.dtype, jnp.floating)
        return jnp.asarray(((noise.T * scale).T if real else noise > 0).astype(like.dtype))

    view = jax.tree.unflatten(structure, map(drawn, types))
    if view.legal is None:
        return view
    return view._replace(legal=view.legal | ~view.legal.any(1, keepdims=True))


def _described(values: "Iterable[ValueInfoProto]") -> dict[str, str]:
    from onnx.helper import tensor_dtype_to_np_dtype

    def text(value: "ValueInfoProto") -> str:
        tensor = value.type.tensor_type
        axes = ", ".join(axis.dim_param or str(axis.dim_value) for axis in tensor.shape.dim)
        return f"{tensor_dtype_to_np_dtype(tensor.elem_type)}[{axes}]"

    return {x.name: text(x) for x in values}
