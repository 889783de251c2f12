import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmarl_minimax.interop.spreadsheet import parse_spreadsheet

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
        ("1\n2,3\n4,5", "line 2 ends at column 2, but line 1 at column 1"),
        ("1,x\n3,4", "line 1, column 2: 'x' is not a number"),
        ("NaN,#DIV/0!\n3,4", "line 1, column 1: 'NaN' is not"),
        ("5%,1\n6%,2", "'5%' is not a number"),
        ("Bid,1,2\n1,5,6\n2,7,8", "leave the corner cell empty"),
        (",L,R\nT,,\nB,1,2", "line 3 ends at column 3, but line 2 at column 1"),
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
        ("Row \\ Col,1,2\nup,3,-1\ndown,-2,1", "may head numbered columns"),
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


def test_too_many_cells_are_refused_before_they_are_read():
    with pytest.raises(ValueError, match="the limit is 4,000,000 payoffs"):
        parse_spreadsheet("x," * 6_000_000)


@given(st.data(), st.integers(1, 4), st.integers(1, 4), st.sampled_from(",;\t"), st.booleans())
def test_what_a_spreadsheet_writes_reads_back(data, rows, cols, delimiter, titled):
    def lists(items, size):
        return st.lists(items, min_size=size, max_size=size)

    payoff = data.draw(lists(lists(st.floats(-1e30, 1e30), cols), rows))
    labels = st.text('ab1,;"\t .-é', min_size=1).map(str.strip).filter(bool)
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
    matrix = parse_spreadsheet(file.getvalue())
    assert (matrix.payoff.tolist(), matrix.row, matrix.col) == (payoff, row, col)
