import csv
import io
import random
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmarl_minimax.interop.spreadsheet import parse_spreadsheet
from jaxmarl_minimax.interop.spreadsheet.options import Options

PAYOFF = [[1.5, -1, 0], [-2, 4, 1]]
ROW, COL = ["T", "B"], ["L", "M", "R"]


@pytest.mark.parametrize(
    ("text", "row", "col"),
    [
        ("1.5,-1,0\n-2,4,1", None, None),
        (" 3/2 , \N{MINUS SIGN}1, 0\n\n,,\n-2e0,+4.,2 / 2\n\n", None, None),
        ("1,5;-1;0\n-2;4;1,0\n", None, None),
        ("1,5\t-1\t0\n-2\t4\t1\n", None, None),
        ("Duel; a game,,\n\n1.5,-1,0,\n-2,4,1,", None, None),
        ("sep=;\n1.5;-1;0\n-2;4;1", None, None),
        ("# seed 3\n 1.5  -1  0\n-2     4  1\n# done", None, None),
        ("The row player's payoffs in 2024\n1,5 -1 0\n-2 4 1", None, None),
        ("150%,-100%,0\n-200%,400 %,100%", None, None),
        ("$1.50,($1.00),$ -\n-$2.00,$4.00,$1.00", None, None),
        ("1,50 €;-1 €;0 €\n-2 €;4 €;1 €", None, None),
        ("(1.5, -1.5), (-1, 1) ,(0,0)\n(-2,2),(4,-4),(1,-1)", None, None),
        ("(3/2, -1/2) (-1, 2) (0, 1)\n(-2, 3) (4, -3) (1, 0)", None, None),
        ("1,5|-1,5;-1|1;0|0\n-2|2;4|-4;1|-1", None, None),
        ("1.5;-1.5,-1;1,0;0\n-2;2,4;-4,1;-1", None, None),
        ("1.5,-1.5 -1,1 0,0\n-2,2 4,-4 1,-1", None, None),
        (
            "```\n| | L | M | R |\n|---|--:|--:|--:|\n| T | 1.5 | -1 | 0 |\n| B | -2 | 4 | 1 |",
            ROW,
            COL,
        ),
        (",,Two\n,,L,M,R\nOne,T,1.5,-1,0\n,B,-2,4,1\n\nSource: a book", ROW, COL),
        ("Bid,$1,$2,$5\nT,1.5,-1,0\nB,-2,4,1", ROW, ["$1", "$2", "$5"]),
        ("Year,2020,2021,2022\n5,1.5,-1,0\n10,-2,4,1", ["5", "10"], ["2020", "2021", "2022"]),
        # R's write.table, write.csv2 and print.
        ('"L" "M" "R"\n"1" 1.5 -1 0\n"2" -2 4 1', ["1", "2"], COL),
        ('"7" 1.5 -1 0\n"3" -2 4 1', ["7", "3"], None),
        ('"7";"3";"5"\n1,5;-1;0\n-2;4;1', None, ["7", "3", "5"]),
        (
            "     [,1] [,2] [,3]\n[1,]  1.5   -1    0\n[2,] -2.0    4    1",
            ["[1,]", "[2,]"],
            ["[,1]", "[,2]", "[,3]"],
        ),
        ("Game 1\n\n1.5\t-1\t0\n-2\t4\t1", None, None),
        ("\tv 1\tv 2\tv 3\nu 1\t1.5\t-1\t0\nu 2\t-2\t4\t1", ["u 1", "u 2"], ["v 1", "v 2", "v 3"]),
        (";3;1;2\n(2,0);1,5;-1;0\n(1,1);-2;4;1", ["(2,0)", "(1,1)"], ["3", "1", "2"]),
        (",L,M,R\n# 1,1.5,-1,0\n# 2,-2,4,1", ["# 1", "# 2"], COL),
        ("L,M,R\n1.5,-1,0\n-2,4,1", None, COL),
        ("T,1.5,-1,0\nB,-2,4,1", ROW, None),
        (",L,M,R\nT,1.5,-1,0\nB,-2,4,1", ROW, COL),
        ("Move,L,M,R\nT,1.5,-1,0\nB,-2,4,1", ROW, COL),
        ('"L","M","R"\n"T",1.5,-1,0\n"B",-2,4,1', ROW, COL),
        ("Payoffs, in dollars\n,,Player 2\n,L,M,R\nT,1.5,-1,0\nB,-2,4,1", ROW, COL),
        ("Duel, 2024\n;L;M;R\nT;1,5;-1,0;0,0\nB;-2,0;4,0;1,0", ROW, COL),
        ("Duel\n\n,,L,M,R\n,T,1.5,-1,0\n,B,-2,4,1", ROW, COL),
        ("Bids\n,0,1,2\n0,1.5,-1,0\n1,-2,4,1", ["0", "1"], ["0", "1", "2"]),
        (',"a,b",c;d,"e\nf"\n=1+1,1.5,-1,0\n$x$,-2,4,1', ["=1+1", "$x$"], ["a,b", "c;d", "e\nf"]),
    ],
)
def test_every_spelling_gives_the_same_matrix(text, row, col):
    matrix = parse_spreadsheet(text)
    assert (matrix.payoff.tolist(), matrix.row, matrix.col) == (PAYOFF, row, col)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,,3\n4,5,6", "line 1, column 2: the payoff is missing"),
        ("1,2\n,4", "line 2, column 1: the payoff is missing"),
        ("1,2,3\n\n4,5,", "line 3 ends at column 2, but line 1 at column 3"),
        ("1\n2,3\n4,5", "line 1 ends at column 1, but line 2 at column 2"),
        ("1,x\n3,4", "line 1, column 2: 'x' is not a number"),
        ("NaN,#DIV/0!\n3,4", "line 1, column 1: either 'NaN' is not"),
        ("5%,1\n6%,2", "'5%' and '1' differ in unit"),
        (",-1.5,0\n-2,4,9.25\n0.5,1,-7", "line 1, column 1: either a payoff is missing"),
        (",1\n1,0", "a payoff is missing"),
        ("(3,3);(0,5)\n(5,0);(1,1)", r"not constant-sum: '\(3,3\)' adds up to 6"),
        ("(1,-1),2", "line 1, column 2: '2' is not a pair"),
        ("a,x,1\na,y,2\nb,x,3", "no payoff for 'b' against 'y'"),
        ("a,x,1\na,y,2\nb,x,3\nb,y,4\na,x,5", "lines 1 and 5 are both for 'a', 'x'"),
        ("a,x,1,9\na,y,2,9\nb,x,3,9\nb,y,4,9", "keep only the row player's"),
        ("go up 1 2\ndown 3 4", "a label with a space is not in quotes"),
        (",L,R\nT,,\nB,1,2", "line 2 ends at column 1, but line 3 at column 3"),
        (",L,R\nT,x,y\nB,1,2", "line 2, column 2: 'x'"),
        (",L\nT,1,2", "line 1 has 1 column labels, but there are 2"),
        (",L,R\n,1,2\nB,3,4", "line 2, column 1: the row's label is missing"),
        ("1/0,1", "'1/0' is not a finite number"),
        ("1,1e999", "column 2: '1e999' is not a finite number"),
        ("1_0,1", "'1_0' is not a number"),
        ('"3,3","0,5"\n"5,0","1,1"', "line 1, column 1: '3,3' may be .* a pair of payoffs"),
        ("1;2\n1.250;4", "line 2, column 1: '1.250' may be a decimal or thousands"),
        ("1,250\t2", "'1,250' may be a decimal or thousands"),
        ("1,5;2.5", r"'2.5' has '\.' where other payoffs have ','"),
        (",L,R,Maximin\nU,4,1,1\nD,0,2,0", "last column, 'Maximin', looks like a summary"),
        (",L,R\nT,1,2\nB,3,4\nTotal,4,6", "last row, 'Total', looks like a summary"),
        (",L,R,Row min\nT,1,2,1\nB,4,3,3", "last column, 'Row min', looks like a summary"),
        ('1,2\n3,"4\n5,6', "line 2: check the quotes"),
        ("L,R", "no payoffs below"),
        (" \n,,\n", "empty"),
    ],
)
def test_a_fault_gets_its_place_and_cause(text, message):
    with pytest.raises(ValueError, match=message):
        parse_spreadsheet(text)


@pytest.mark.parametrize(
    ("text", "option", "readings"),
    [
        ("Bid,1,2\nlow,3,-1\nhigh,-2,4", "labels", {"both": [3, -1], "rows": [1, 2]}),
        ("Row \\ Col,7,2\nup,3,-1\ndown,-2,1", "labels", {"both": [3, -1], "rows": [7, 2]}),
        ("Troops,left,right\n3,3,-1\n8,-2,4", "labels", {"both": [3, -1], "columns": [3, 3, -1]}),
        ("1,2\n1,-1\n-1,0", "labels", {"columns": [1, -1], "none": [1, 2]}),
        ("1,3,-1\n2,-2,4", "labels", {"rows": [3, -1], "none": [1, 3, -1]}),
        ("me,1,2\nup,1,-1\ndown,-1,0", "labels", {"both": [1, -1], "rows": [1, 2]}),
        ("2020,2021\n3,-1\n-2,4", "labels", {"columns": [3, -1], "none": [2020, 2021]}),
        ("10,20,50\n3,-1,0\n-2,4,1", "labels", {"columns": [3, -1, 0], "none": [10, 20, 50]}),
        ("0,1,2\n0,-1,1\n1,0,-1\n-1,1,0", "labels", {"columns": [0, -1, 1], "none": [0, 1, 2]}),
        ("0,3.0,-1.5\n1,-2.0,4.0", "labels", {"rows": [3, -1.5], "none": [0, 3, -1.5]}),
        ("0 1 2\n1 3 -1\n2 -2 4", "labels", {"both": [3, -1], "none": [0, 1, 2]}),
        ("0,0,3\n0,1,-1\n1,0,-2\n1,1,4", "form", {"long": [3, -1], "matrix": [0, 0, 3]}),
        ("58/42,95/5\n93/7,70/30", "pairs", {True: [58, 95], False: [58 / 42, 19]}),
        ("58,42\t95,5\n93,7\t70,30", "pairs", {True: [58, 95], False: [58.42, 95.5]}),
        ('"1,250",2\n3,4', "decimal", {"point": [1250, 2], "comma": [1.25, 2]}),
        (",a,b\na,,70%\nb,30%,", "diagonal", {0.5: [0.5, 0.7], 0: [0, 0.7]}),
        (",7,2\n3,,6\n8,4,", "diagonal", {0: [0, 7, 2]}),
        ("NA 0.7\n0.3 NA", "diagonal", {0.5: [0.5, 0.7]}),
        ("a,b,3\nb,a,-2", "diagonal", {0: [0, 3]}),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(text, option, readings):
    with pytest.raises(ValueError, match=f"--set env.{option}=") as doubt:
        parse_spreadsheet(text)
    for value, first_row in readings.items():
        assert f"{option}={value!r} " in str(doubt.value)
        assert parse_spreadsheet(text, Options(**{option: value})).payoff[0].tolist() == first_row


@pytest.mark.parametrize(
    ("text", "payoff"),
    [
        ('"1,200.5",3\n"-2,000",4', [[1200.5, 3], [-2000, 4]]),
        ("1.200,5;3\n-2 000;4", [[1200.5, 3], [-2000, 4]]),
        ('"$1,200",$3', [[1200, 3]]),
        ("1/2,1/4\n2/3,1/2", [[1 / 2, 1 / 4], [2 / 3, 1 / 2]]),
        ("7-3,4-6\n5:5,10:0", [[7, 4], [5, 10]]),
    ],
)
def test_one_cell_can_settle_how_all_are_written(text, payoff):
    assert parse_spreadsheet(text).payoff.tolist() == payoff


def _written(payoff, **options):
    file = io.StringIO()
    np.savetxt(file, payoff, **options)
    return file.getvalue()


@pytest.mark.parametrize("shape", [(2, 2), (2, 3), (3, 2), (3, 3), (4, 3), (5, 5), (9, 3)])
def test_games_with_a_pattern_are_not_questioned(shape):
    i, j = np.indices(shape)
    counting = np.arange(i.size).reshape(shape)
    for game in (abs(i - j), i + j, (i + 1) * (j + 1), (j - i) % shape[1], counting, counting + 1):
        assert np.array_equal(parse_spreadsheet(_written(game, fmt="%d")).payoff, game)


def test_random_games_are_seldom_questioned_and_never_misread():
    rng, asked = np.random.default_rng(0), 0
    for top in [1, 3, 9, 99] * 75:
        game = rng.integers(-top, top + 1, rng.integers(2, 6, 2))
        game[0].sort()
        try:
            assert np.array_equal(parse_spreadsheet(_written(game, fmt="%d")).payoff, game)
        except ValueError:
            asked += 1
    assert asked <= 3


@pytest.mark.parametrize("delimiter", [" ", ",", "\t", ", "])
def test_what_numpy_writes_reads_back(delimiter):
    header = f"Made on day 3\n{delimiter.join(COL)}"
    for options in ({}, {"fmt": "%8.2f"}, {"header": header, "footer": "The end"}):
        matrix = parse_spreadsheet(_written(PAYOFF, delimiter=delimiter, **options))
        assert matrix.payoff.tolist() == PAYOFF


@pytest.mark.parametrize(("sep", "decimal"), [",.", ";,", "\t.", " ."])
@pytest.mark.parametrize("labels", [["rock", "big paper", "c"], [0, 1, 2], [2019, 2020, 2024]])
def test_what_pandas_writes_reads_back_or_asks(labels, sep, decimal):
    payoff = [[3.5, -1.25, 0.75], [-2.5, 4, 8.5], [6.5, 7, -9]]
    frame = pd.DataFrame(payoff, labels, labels)
    long = frame.stack().rename_axis(["mine", "theirs"]).reset_index(name="score")
    shuffled = long.iloc[[0, 4, 8, 2, 7, 5, 1, 6, 3]]
    for table, options, setting in [
        (frame, {}, {}),
        (frame, {"index_label": "Stake"}, {}),
        (frame, {"index_label": False}, {}),
        (frame, {"quoting": csv.QUOTE_NONNUMERIC}, {"decimal": "comma"}),
        (frame, {"index": False}, {"labels": "columns"}),
        (frame, {"header": False}, {"labels": "rows"}),
        (frame.stack(), {}, {}),
        (frame.stack().rename_axis(["mine", "theirs"]), {}, {}),
        (shuffled, {}, {}),
        (shuffled, {"index": False, "header": False}, {"form": "long"}),
        (long[["score", "mine", "theirs"]], {"index": False}, {}),
        (long.assign(loss=1 - long.score), {"index": False}, {}),
    ]:
        text = table.to_csv(sep=sep, decimal=decimal, lineterminator="\n", **options)
        assert _read_or_settle(text, setting).payoff.tolist() == payoff, text


def _read_or_settle(text, setting):
    try:
        return parse_spreadsheet(text)
    except ValueError as error:
        if not any(f"{option}={value!r}" in str(error) for option, value in setting.items()):
            raise
    return parse_spreadsheet(text, Options(**setting))


def test_damaged_text_gives_a_matrix_or_one_line():
    samples = [
        "Duel\n,L,R\nT,1.5,-1\nB,-2,4e3\nTotal,0,1",
        '"V1" "V2"\n"1" 3 -1\n"2" -2 4',
        "a;b;v\n0;0;5%\n0;1;6%\n1;0;1,5%\n1;1;0",
        "x,x,1,-1\nx,y,2,-2\ny,x,3,-3\ny,y,4,-4",
        "\t1\t2\n1\t\t(58,42)\n2\t93/7\t",
    ]
    junk = [*',;\t |"\n\n()/-.%$#0x\0', "", "", "1e308", "1e-320", "NA", "inf"]
    settings = [{}] * 6 + [{"labels": x} for x in ("both", "rows", "columns", "none")]
    settings += [{"form": "long"}, {"pairs": True}, {"decimal": "comma"}, {"diagonal": 0}]
    rng, message = random.Random(0), "none"
    for _ in range(1500):
        parts = re.split("([,; \t\n])", rng.choice(samples))
        for _ in range(rng.randint(1, 4)):
            place = rng.randrange(len(parts) + 1)
            parts[place : place + rng.choice([0, 1, 1, 6])] = [rng.choice(junk)]
        try:
            payoff, row, col = parse_spreadsheet("".join(parts), Options(**rng.choice(settings)))
        except ValueError as error:
            message = str(error)
        else:
            assert np.isfinite(payoff).all()
            assert payoff.shape == (len(row or payoff), len(col or payoff.T))
        assert message.isprintable()
        assert message.startswith(("none", "line", "the", "columns"))


def test_too_many_cells_are_refused_before_they_are_read():
    with pytest.raises(ValueError, match="the limit is 4,000,000 payoffs"):
        parse_spreadsheet("x," * 6_000_000)


@given(st.data(), st.integers(1, 4), st.integers(1, 4), st.sampled_from(",;\t"), st.booleans())
def test_what_a_spreadsheet_writes_reads_back(data, rows, cols, delimiter, titled):
    def lists(items, size):
        return st.lists(items, min_size=size, max_size=size)

    payoff = data.draw(lists(lists(st.floats(-1e30, 1e30), cols), rows))
    labels = st.text('ab1,;"\t .-é').map(lambda text: f"{text}b".strip())
    row, col = data.draw(
        st.just((None, None)) | st.tuples(lists(labels, rows), lists(labels, cols))
    )
    # One column with no labels has no semicolon to show that its commas are decimal marks.
    mark = "," if delimiter == ";" and (row or cols > 1) else "."
    cells = [[repr(x).replace(".", mark) for x in line] for line in payoff]
    if row:
        cells = [["", *col], *([label, *line] for label, line in zip(row, cells, strict=True))]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerows([["My game"], []] * titled + cells)
    try:
        matrix = parse_spreadsheet(file.getvalue())
    except ValueError as error:
        # A bare first line such as 0, 1000 may be labels, so the reader asks.
        if row or "labels" not in str(error):
            raise
        matrix = parse_spreadsheet(file.getvalue(), Options(labels="none"))
    assert (matrix.payoff.tolist(), matrix.row, matrix.col) == (payoff, row, col)
