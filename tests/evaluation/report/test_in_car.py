import pytest

from sobervoice.data.cabin.conditions import CONDITIONS
from sobervoice.evaluation.in_car_paper import MODEL_NAMES
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.report.figure import render_figure
from sobervoice.evaluation.report.in_car import build_in_car_sections
from tests.synthetic_study import create_study, generate_scores


def build_sections(conditions, clip_count=5, is_alc=False):
    scores = generate_scores(MODEL_NAMES, conditions, speaker_count=4, clip_count=clip_count)
    return build_in_car_sections(create_study(scores, is_alc=is_alc), Metrics(scores))


def test_published_values_have_headings_that_name_alc():
    partitions, models, votes = build_sections(list(CONDITIONS))
    table = models.tables[0].frame.set_index("Condition")
    assert list(table.filter(like="published on ALC").loc["mean of 16"]) == [52.0, 59.9, 59.4]
    assert "another corpus" in models.text
    assert [list(partition.frame.iloc[-1]) for partition in partitions.tables] == [
        ["all", 4, 20, 20, 40],
        ["all", 154, 8160, 4200, 12360],
    ]
    assert "cobble+music10" in votes.figures[0].caption
    svg = render_figure(votes.figures[1])["svg"]
    assert all(name.encode() in svg for name in CONDITIONS)


def test_the_published_mean_of_16_is_not_compared_with_a_mean_of_4():
    table = build_sections(list(CONDITIONS)[:4])[1].tables[0].frame.set_index("Condition")
    assert table.filter(like="published").loc["mean of 4"].isna().all()


@pytest.mark.parametrize("is_alc", [False, True])
def test_published_points_are_plotted_only_for_alc(is_alc):
    figure = build_sections(list(CONDITIONS)[:4], is_alc=is_alc)[1].figures[0]
    assert (b"published, ALC" in render_figure(figure)["svg"]) == is_alc


def test_short_sessions_skip_voting_with_a_reason():
    assert build_sections(["clean", "cobble"], clip_count=2)[2].text.startswith("Not run")
