"""Every simultaneous game in OpenSpiel's registry plays as OpenSpiel's does, or is refused by name.

python -m scripts.check_openspiel [GAME ...]

The comparison shares no code with the package's own replay. It plays OpenSpiel's game in place, and
reads only the public tables and names.
"""

import collections
import random
import re
import sys
import time

import numpy as np
import pyspiel

import jaxmarl_minimax as jm

CHANGED = [
    "blotto(coins=6,fields=4)",
    "blotto(coins=30,fields=5)",
    "blotto(players=3)",
    "capture_the_flag(horizon=1)",
    "capture_the_flag(horizon=20)",
    "capture_the_flag(horizon=-1)",
    "capture_the_flag(horizon=900)",
    "capture_the_flag(grid=a..b,score_limit=2,horizon=30)",
    "capture_the_flag(zero_sum=false)",
    "goofspiel(num_cards=4)",
    "goofspiel(num_cards=6)",
    "goofspiel(num_cards=5,num_turns=2,returns_type=point_difference)",
    "goofspiel(num_cards=5,points_order=ascending,egocentric=true)",
    "goofspiel(points_order=descending)",
    "goofspiel(num_cards=3,imp_info=true)",
    "goofspiel(num_cards=3,returns_type=total_points)",
    "laser_tag(zero_sum=true)",
    "laser_tag(zero_sum=true,horizon=3)",
    "laser_tag(zero_sum=true,horizon=100)",
    "laser_tag(zero_sum=true,grid=S.S\n...)",
    "laser_tag(zero_sum=true,grid=S.S\n...,horizon=40)",
    "laser_tag(zero_sum=true,grid=S.S\n...,horizon=-1)",
    "laser_tag(zero_sum=true,fully_obs=false,horizon=2)",
    "markov_soccer(horizon=1)",
    "markov_soccer(horizon=2)",
    "markov_soccer(horizon=10)",
    "markov_soccer(horizon=100)",
    "markov_soccer(horizon=1000)",
    "markov_soccer(horizon=2000000000)",
    "markov_soccer(grid=....\nAO.B\n....,horizon=25)",
    "oshi_zumo(coins=10)",
    "oshi_zumo(coins=10,horizon=3)",
    "oshi_zumo(coins=5,size=2,horizon=1000)",
    "oshi_zumo(coins=8,size=1,alesia=true,horizon=6)",
    "oshi_zumo(coins=12,min_bid=2,horizon=50)",
    "oshi_zumo(coins=200)",
]
WRAPPED = [
    "add_noise(epsilon=1.0,seed=1,game=oshi_zumo(coins=4,size=1,min_bid=1))",
    "add_noise(epsilon=0.000001,seed=2,game=oshi_zumo(coins=4,size=1,horizon=5))",
    "add_noise(epsilon=0.1,seed=1,game=oshi_zumo(coins=4))",
    "add_noise(epsilon=0.1,seed=1,game=goofspiel(num_cards=4))",
    "add_noise(epsilon=0.1,seed=1,game=markov_soccer(horizon=4))",
    "add_noise(epsilon=0.1,seed=1,game=markov_soccer())",
    "add_noise(epsilon=0.1,seed=1,game=capture_the_flag())",
    "add_noise(epsilon=0.1,seed=1,game=capture_the_flag(score_limit=3))",
    "add_noise(epsilon=0.1,seed=1,game=matrix_rps())",
    "cached_tree(game=goofspiel(num_cards=3))",
    "misere(game=markov_soccer())",
    "misere(game=add_noise(epsilon=0.5,seed=3,game=capture_the_flag(horizon=3)))",
    "misere(game=misere(game=oshi_zumo(coins=6,horizon=2)))",
    "normal_form_extensive_game(game=kuhn_poker())",
    "repeated_game(stage_game=matrix_brps(),num_repetitions=4)",
    "repeated_game(stage_game=matrix_mp(),num_repetitions=100)",
    "repeated_game(stage_game=oshi_zumo(coins=3,horizon=1),num_repetitions=3)",
    "restricted_nash_response(game=oshi_zumo(coins=4,horizon=3))",
    "restricted_nash_response(game=matrix_rps())",
    "restricted_nash_response(game=markov_soccer())",
    "start_at(history=2;7;0,game=markov_soccer(horizon=8))",
    "start_at(history=2;3;99;0,game=laser_tag(zero_sum=true,grid=S.S,horizon=4))",
    "start_at(history=7;0,game=oshi_zumo(coins=5,horizon=4))",
    "turn_based_simultaneous_game(game=goofspiel(num_cards=3))",
    "zerosum(game=coop_box_pushing(fully_observable=true,horizon=3))",
    "zerosum(game=goofspiel(num_cards=3,returns_type=total_points))",
    "zerosum(game=laser_tag(grid=S.S,horizon=12))",
    "zerosum(game=matrix_pd())",
    "zerosum(game=pathfinding(players=2,grid=A.b\nB.a,horizon=12))",
    "zerosum(game=pathfinding(players=2,grid=A.b\nB.a))",
    "zerosum(game=snake())",
    "zerosum(game=snake(rows=4,columns=4,horizon=4))",
]
DROPPED_HORIZON = 1000


def compare(source, game, episodes=200):
    """Assert that random episodes of `source`, a `pyspiel.Game`, are those of our `game`."""
    reward, successor, prob, terminal, initial = (
        np.asarray(x) for x in (game.reward, game.successor, game.prob, game.terminal, game.initial)
    )
    masks = np.asarray(game.row_legal), np.asarray(game.col_legal)
    names, rng = game.names.states, random.Random(1)
    by_default = "horizon=" not in str(source) or "rnr_" in str(source)
    dropped = by_default and source.max_game_length() >= DROPPED_HORIZON
    most_moves = DROPPED_HORIZON - 2 if dropped else sys.maxsize

    def is_named(name, state, moves):
        text = str(state)
        board = re.sub(r"Moves: .*\n", "", text)
        return name in (text, board, (text, moves), (text, tuple(state.history())))

    for episode in range(episodes):
        state, moves, total = source.new_initial_state(), 0, 0.0
        reach = _chance(rng, state)
        (at,) = [s for s in np.flatnonzero(initial) if is_named(names[s], state, 0)]
        assert initial[at] >= reach * (1 - 1e-6)
        # Players who repeat a move reach the horizon, which uniform play rarely does.
        stubbornness, move = (0, 0.5, 0.95)[episode % 3], [None, None]
        while not state.is_terminal() and moves < most_moves:
            for player, mask in enumerate(masks):
                legal = state.legal_actions(player)
                assert legal == np.flatnonzero(mask[at]).tolist()
                if move[player] not in legal or rng.random() >= stubbornness:
                    move[player] = rng.choice(legal)
            state.apply_actions(move)
            reach, moves = _chance(rng, state), moves + 1
            entry, paid = (at, *move), state.returns()[0] - total
            fitting = collections.Counter()
            for k in np.flatnonzero(prob[entry]):
                following, over = successor[entry][k], terminal[entry][k]
                if (
                    over == state.is_terminal()
                    and abs(reward[entry][k] - paid) <= 1e-7 * (abs(paid) + 1e-3)
                    and (over or is_named(names[following], state, moves))
                ):
                    fitting[following] += prob[entry][k]
            assert len(fitting) == 1, f"move {moves} differs, after {state.history()}"
            ((at, chance),) = fitting.items()
            assert chance >= reach * (1 - 1e-6)
            total = state.returns()[0]


def _chance(rng, state):
    """Draw chance outcomes in place, and return their probability."""
    reach = 1.0
    while state.is_chance_node():
        outcomes = state.chance_outcomes()
        ((draw, prob),) = rng.choices(outcomes, [prob for _, prob in outcomes])
        state.apply_action(draw)
        reach *= prob
    return reach


def main(names):
    defaults = [
        kind.short_name
        for kind in pyspiel.registered_games()
        if kind.default_loadable and kind.dynamics.name == "SIMULTANEOUS"
    ]
    for name in names or [*defaults, *CHANGED, *WRAPPED]:
        source, start = pyspiel.load_game(name), time.process_time()
        try:
            game = jm.make(source)
        except ValueError as error:
            seconds, (named, _, cause) = time.process_time() - start, str(error).partition(": ")
            verdict = f"refused: {cause}"
            assert source.get_type().short_name in named
        else:
            seconds, verdict = time.process_time() - start, f"the same, {game.reward.shape}"
            compare(source, game)
        print(f"{seconds:5.1f} s  {name!r}  {verdict}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
