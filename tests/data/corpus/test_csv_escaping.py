import pytest

from sobervoice.data.corpus.csv_escaping import escape_formula


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\tx", "\rx"])
def test_formulas_are_escaped(formula):
    assert escape_formula(formula) == f"'{formula}"


@pytest.mark.parametrize("text", ["", "007", "NA", "a=b", "Jürgen"])
def test_other_text_is_unchanged(text):
    assert escape_formula(text) == text
