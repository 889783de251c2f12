"""The states and actions of the catalogue's smaller games, in words."""

from jaxtyping import PyTree

from jaxmarl_minimax.envs.standard_games import blotto_spreads
from jaxmarl_minimax.plots.presentation import Presentation, presents


class _Matrix(Presentation):
    def state_text(self, state: PyTree) -> str:
        return ""


@presents("matching-pennies")
class _Pennies(_Matrix):
    def action_names(self, team: str, count: int) -> list[str]:
        return ["heads", "tails"]


@presents("rock-paper-scissors")
class _RockPaperScissors(_Matrix):
    def action_names(self, team: str, count: int) -> list[str]:
        return ["rock", "paper", "scissors"]


@presents("blotto")
class _Blotto(_Matrix):
    def action_names(self, team: str, count: int) -> list[str]:
        options = self.env.recipe.options
        return ["-".join(map(str, x)) for x in blotto_spreads(options["troops"], options["fields"])]


@presents("big-match")
class _BigMatch(Presentation):
    def action_names(self, team: str, count: int) -> list[str]:
        return ["top", "bottom"] if team == "row" else ["left", "right"]

    def state_text(self, state: PyTree) -> str:
        texts = "row has not played top yet", "row gets 1 for ever", "row gets 0 for ever"
        return texts[int(self.untimed(state))]


class _Listed(Presentation):
    def name_of(self, state: PyTree) -> PyTree:
        name = self.env.names.states[int(state)]
        return name[1] if self.env.recipe.options.get("horizon") else name


@presents("goofspiel")
class _Goofspiel(_Listed):
    def action_names(self, team: str, count: int) -> list[str]:
        return [f"card {card}" for card in self.env.names.row]

    def state_text(self, state: PyTree) -> str:
        *hands, prize = self.name_of(state)
        row, col, deck = (" ".join(map(str, hand)) or "nothing" for hand in hands)
        return f"prize {prize}; row holds {row}; col holds {col}; the deck holds {deck}"


@presents("oshi-zumo")
class _OshiZumo(_Listed):
    def action_names(self, team: str, count: int) -> list[str]:
        return [f"bid {coins}" for coins in range(count)]

    def state_text(self, state: PyTree) -> str:
        row, col, place = self.name_of(state)
        size = self.env.recipe.options["size"]
        ring = " ".join("W" if x == place else "." for x in range(-size, size + 1))
        return f"coins: row {row}, col {col}; the wrestler: row [ {ring} ] col"
