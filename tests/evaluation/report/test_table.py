from io import BytesIO

import pandas as pd

from sobervoice.evaluation.report.table import Number, Table

TABLE = Table(
    "At 5 % & more",
    pd.DataFrame(
        {
            "Recipe": ["=a_b", r"[\input{x}$"],
            "Gain in UAR": [Number(-1.23456, -3, 0.5, "+.1f"), Number(float("nan"))],
            "False alarms": [4.25, None],
        }
    ),
    name="example",
)


def test_csv_has_separate_columns_for_intervals():
    saved = pd.read_csv(BytesIO(TABLE.to_csv()))
    assert list(saved) == ["recipe", "gain_in_uar", "gain_in_uar_low", "gain_in_uar_high", "false_alarms"]
    assert list(saved.iloc[0]) == ["'=a_b", -1.2346, -3, 0.5, 4.25]
    assert saved.iloc[1, 1:].isna().all()


def test_latex_has_the_formatted_cells_and_escapes_user_text():
    lines = TABLE.to_latex().decode().splitlines()
    assert r"\caption{At 5 \% \& more}" in lines
    assert r"\begin{tabular}{lrr}" in lines
    assert r"=a\_b & -1.2 (-3.0 to +0.5) & 4.2 \\" in lines
    assert r"{[}\textbackslash{}input\{x\}\$ & -- & -- \\" in lines
