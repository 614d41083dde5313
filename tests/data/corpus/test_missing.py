import pytest

from sobervoice.errors import CorpusError
from tests.data.corpus.manifests import build_manifest, get_values

CODES = [
    "NA",
    "n/a",
    "#N/A",
    "#NULL!",
    "<NA>",
    "NaN",
    ".",
    ".a",
    "-",
    "UNK",
    "-9",
    "-99",
    "99",
    "999",
    "-999.0",
    "9999",
]


@pytest.mark.parametrize("code", [*CODES, "9", "-1", "88", "998", "None"])
def test_missing_label_is_unknown(manifest_reader, code):
    content = build_manifest("0", "1", code)
    corpus = manifest_reader(content, positive="1", labelled=False)
    assert get_values(corpus, "positive") == [False, True, None]
    assert corpus.notes[0].endswith(f"count as unknown: {code}.")
    with pytest.raises(CorpusError, match="row 4: the label is blank or a missing-value code"):
        manifest_reader(content, positive="1")


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        (("a", "na", "cna"), "a"),
        (("+", "-"), "+"),
        (("1", "-1"), "1"),
        (("9", "3", "5"), "9"),
        (("3", "9", "5"), "3"),
        (("42", "99", "7"), "42"),
        (("NA", "EU"), "NA"),
    ],
)
def test_labels_that_resemble_codes_are_kept(manifest_reader, labels, positive):
    corpus = manifest_reader(build_manifest(*labels), positive=positive)
    assert get_values(corpus, "positive") == [True] + [False] * (len(labels) - 1)


@pytest.mark.parametrize("code", CODES)
def test_missing_readings_and_traits_are_unknown(manifest_reader, code):
    content = build_manifest(
        "1,0.8,30,22,f,yes", "1" + f",{code}" * 5, headings="label,bac_permille,age,bmi,sex,smoker"
    )
    corpus = manifest_reader(content)
    assert get_values(corpus, "bac_permille") == [0.8, None]
    assert get_values(corpus, "traits") == [{"age": 30, "bmi": 22, "sex": "f", "smoker": "yes"}, {}]
    assert list(corpus.get_column("age").values()) == [30, None]


@pytest.mark.parametrize("code", ["NA", "#N/A", ".", "-99"])
def test_missing_optional_columns_are_blank(manifest_reader, code):
    headings = "label,session,fold,prompt,channel,end_s,time"
    corpus = manifest_reader(build_manifest("1,a,a,a,1,1,1", "1" + f",{code}" * 6, headings=headings))
    assert {get_values(corpus, name)[1] for name in headings.split(",")[1:]} == {None}


def test_plausible_numbers_are_kept(manifest_reader):
    corpus = manifest_reader(build_manifest("99,99", "88,88", "999,0", headings="bac_mg_dl,age"), labelled=False)
    assert get_values(corpus, "bac_permille") == [0.99, 0.88, None]
    assert get_values(corpus, "traits") == [{"age": 99}, {"age": 88}, {}]


def test_speaker_is_missing_only_as_spreadsheet_error(manifest_reader):
    content = "path,speaker,label\nb/1.wav,NA,0\nb/1.wav,999,0\nb/2.wav,Nan,1\n"
    assert get_values(manifest_reader(content), "speaker") == ["NA", "999", "Nan"]
    with pytest.raises(CorpusError, match="row 2: the speaker is blank or an error value"):
        manifest_reader(content.replace("NA", "#N/A"))
