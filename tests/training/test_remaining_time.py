"""Test the estimate of a study's remaining time."""

from sobervoice.training.remaining_time import RemainingTimeEstimator


def test_each_recipe_is_expected_to_take_as_long_as_before(capsys):
    estimator = RemainingTimeEstimator(["slow", "skipped", "quick"], 3, iter([0, 1800, 1920, 3720]).__next__)
    estimator.report_trained("slow")
    estimator.skip_recipe("skipped")
    estimator.report_trained("quick")
    estimator.report_trained("slow")
    assert capsys.readouterr().err.splitlines() == [
        "Trained slow (1 of 9); about 4 h 0 min left.",
        "Trained quick (2 of 6); about 1 h 4 min left.",
        "Trained slow (3 of 6); about 34 min left.",
    ]


def test_a_short_study_prints_nothing(capsys):
    RemainingTimeEstimator(["quick"], 4, iter([0, 5]).__next__).report_trained("quick")
    assert not capsys.readouterr().err
