import random
import sys

import openpyxl
import pandas as pd
import pytest

import jaxmarl_minimax as jm

PAYOFF = [[3, -1.5, 0], [-2, 4, 1.25]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def _save(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def _payoff(path, **options):
    return jm.make(path, **options).reward[0, ..., 0].tolist()


def test_what_pandas_writes_reads_back(path):
    frame = pd.DataFrame(PAYOFF, [2020, 2021], ["L", "M", "R"])
    frame.to_excel(path, startrow=3, startcol=2)
    names = jm.make(path).names
    assert (_payoff(path), names.row, names.col) == (PAYOFF, ("2020", "2021"), ("L", "M", "R"))
    frame.stack().to_excel(path)
    assert _payoff(path) == PAYOFF
    pd.DataFrame(PAYOFF).to_excel(path, index=False)
    with pytest.raises(ValueError, match="labels='columns'"):
        jm.make(path)
    assert _payoff(path, labels="columns") == PAYOFF


def test_the_only_table_is_found_and_one_of_two_is_asked_for(path):
    notes = [["Made in", 2024]]
    _save(path, notes=notes, empty=[], game=[["Duel"], [], *PAYOFF])
    assert _payoff(path) == PAYOFF
    _save(path, notes=notes, first=PAYOFF, second=[["1/2", "(3)"]])
    with pytest.raises(ValueError, match="tables on sheets 'first', 'second'; set sheet="):
        jm.make(path)
    assert (_payoff(path, sheet="second"), _payoff(path, sheet=2)) == ([[0.5, -3]], PAYOFF)
    with pytest.raises(ValueError, match="did you mean 'first'"):
        jm.make(path, sheet="frist")


def test_a_column_of_errors_is_not_taken_for_a_margin(path):
    _save(path, game=[[1, 2, "#DIV/0!"], [4, 3, "#N/A"], [0, 0, "#N/A"]])
    with pytest.raises(ValueError, match="line 1, column 3: '#DIV/0!' is not a number"):
        jm.make(path)


@pytest.mark.parametrize("far", ["ALL6000", "XFD1048576"])
def test_a_stray_cell_far_away_is_refused(path, far):
    book = _save(path, game=PAYOFF)
    book["game"][far] = 1
    book.save(path)
    with pytest.raises(ValueError, match=r"limit|memory"):
        jm.make(path)


def test_damage_is_refused_or_harmless(path):
    _save(path, game=PAYOFF)
    sound, rng = path.read_bytes(), random.Random(0)
    for place in rng.sample(range(len(sound)), 150):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 0x55]) + sound[place + 1 :])
        try:
            found = _payoff(path)
        except (ValueError, OSError):
            continue
        assert found == PAYOFF


def test_without_the_extra_the_message_names_it(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ImportError, match=r"\[workbooks\]"):
        jm.make(path)
