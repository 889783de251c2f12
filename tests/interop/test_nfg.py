import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxmarl_minimax.interop.nfg import parse_nfg

HEADER = 'NFG 1 R "Duel" { "A" "B" }\n'
PAYOFF_FORM = HEADER + "{ 2 3 }\n\n3/2 -3/2 0 0 -1 1 0.25 -.25 0 0 -1 1\n"
OUTCOME_FORM = (
    HEADER
    + """{ { "up" "say \\"}\\"" } { "l" "m" "r" } } "A comment,
on two lines"
{ { "" -1, 1 } { "unused" 9 9 } { "x" 1.5,-1.5 } { "" 1/4 -1/4 } }
3 0 1 4 0 1"""
)


def test_both_forms_put_player_1s_strategy_fastest():
    for text in (PAYOFF_FORM, OUTCOME_FORM):
        assert parse_nfg(text).payoff.tolist() == [[1.5, -1, 0], [0, 0.25, -1]]
    assert parse_nfg(OUTCOME_FORM)[1:] == (["up", 'say "}"'], ["l", "m", "r"])


def test_openspiels_export_reads_back():
    payoff = np.random.default_rng(0).integers(-9, 9, (3, 4))
    pyspiel = pytest.importorskip("pyspiel")
    game = pyspiel.create_matrix_game(payoff.tolist(), (5 - payoff).tolist())
    np.testing.assert_array_equal(parse_nfg(pyspiel.game_to_nfg_string(game)).payoff, payoff)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('EFG 2 R "tree"', "line 1: expected NFG, but found 'EFG'"),
        ('NFG 1 R "" { "A" "B" "C" } { 1 1 1 } 0 0 0', "2 players, not 3"),
        ('NFG 1 R "open', "a quote that is never closed"),
        (HEADER + "{ 2 1 } 1 1 3 0", r"not constant-sum: .* 2 at strategies \(1, 1\), but 3"),
        (HEADER + "{ 3 1 } 1e20 -1e20 1 1 1 1.000001", "not constant-sum"),
        (HEADER + '{ 2 1 } { { "" 1 1 } } 1 0', "not constant-sum"),
        (HEADER + "{ 2 1 }\n1 -1 0\n", "line 3: .* needs 4 payoffs, but the file ends after 3"),
        (HEADER + "{ 1 1 } 1 -1\n7", "line 3: the game needs 2 payoffs, but '7' follows"),
        (HEADER + "{ 1 1 } nan 0", "expected a finite payoff, but found 'nan'"),
        (HEADER + '{ 1 1 } { { "" 1 -1 } } 2', "an outcome's number, at most 1, but found '2'"),
        (HEADER + '{ 1 1 } { { "" 1 -1 0 } } 1', "expected }, but found '0'"),
        (HEADER + "{ 0 2 }", "at least one strategy"),
        (HEADER + "{ 100000 100000 } 0 0", "the limit is 4,000,000 payoffs"),
        (HEADER + "{ 99999999999999999999 1 }", "at most 4,000,000"),
    ],
)
def test_a_fault_gets_its_place_and_cause(text, message):
    with pytest.raises(ValueError, match=message):
        parse_nfg(text)


@given(st.data(), st.integers(1, 4), st.integers(1, 4), st.fractions(-9, 9), st.booleans())
def test_written_games_read_back(data, rows, cols, total, by_outcome):
    payoff = [[data.draw(st.fractions(-99, 99)) for _ in range(cols)] for _ in range(rows)]
    pairs = [f"{line[j]}, {total - line[j]}" for j in range(cols) for line in payoff]
    body = " ".join(pairs)
    if by_outcome:
        outcomes = " ".join(f'{{ "" {pair} }}' for pair in reversed(pairs))
        body = f"{{ {outcomes} }} {' '.join(map(str, range(len(pairs), 0, -1)))}"
    matrix = parse_nfg(f"{HEADER}{{ {rows} {cols} }} {body}")
    np.testing.assert_allclose(matrix.payoff, np.array(payoff, float), rtol=1e-15)


@settings(max_examples=500)
@given(
    st.sampled_from([PAYOFF_FORM, OUTCOME_FORM]),
    st.integers(0, len(OUTCOME_FORM)),
    st.integers(0, 20),
    st.text('{}"\\/,.-e09 \n\0x', max_size=4),
)
def test_damaged_text_gives_a_game_or_one_line(text, place, lost, junk):
    message = "line"
    try:
        assert np.isfinite(parse_nfg(text[:place] + junk + text[place + lost :]).payoff).all()
    except ValueError as error:
        message = str(error)
    assert message.startswith(("line", "the game", "the matrix"))
    assert message.isprintable()
