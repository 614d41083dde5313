import csv
import io

import pandas as pd
import pytest

from sobervoice.data.corpus.read import read_corpus
from tests.data.corpus.manifests import get_values

QUALTRICS_COLUMNS = {"path": "Q2_Name", "brac_mg_l": "Q1"}
HEADINGS = ["StartDate", "EndDate", "Duration (in seconds)", "ResponseId", "participant", "Q1", "Q2_Name"]
QUESTIONS = [
    "Start Date",
    "End Date",
    "Duration (in seconds)",
    "Response ID",
    "participant",
    "Blow,\nthen type",
    "File",
]
IMPORT_IDS = [f'{{"ImportId":"{heading}","timeZone":"UTC"}}' for heading in HEADINGS]
RESPONSES = [
    ["2026-03-01 18:00:00", "2026-03-01 18:02:00", "120", f"R_{index}", "P1", reading, path]
    for index, (reading, path) in enumerate([("0", "b/1.wav"), ("", ""), ("0.4", "b/2.wav")])
]
REDCAP = """record_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,age,brac_mg_l,audio,a_complete
1,screening_arm_1,,,30,0.1,,2
1,visit_1_arm_1,,,,0,,2
1,visit_1_arm_1,speech,1,,,b/1.wav,
1,visit_2_arm_1,,,,0.4,,2
1,visit_2_arm_1,speech,1,,,b/2.wav,
1,visit_3_arm_1,speech,1,,,b/2.wav,
2,screening_arm_1,,,41,,,2
"""


def format_rows(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("header_rows", [[QUESTIONS, IMPORT_IDS], [QUESTIONS], [IMPORT_IDS], []])
@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8"), ("\t", "utf-16")])
def test_qualtrics_header_rows_and_unfinished_responses_are_skipped(manifest_reader, header_rows, delimiter, encoding):
    content = format_rows([HEADINGS, *header_rows, *RESPONSES], delimiter).encode(encoding)
    corpus = manifest_reader(content, columns=QUALTRICS_COLUMNS)
    assert (get_values(corpus, "id"), get_values(corpus, "brac_mg_l")) == (["b/1.wav", "b/2.wav"], [0, 0.4])
    assert "1 rows of this Qualtrics export name no recording" in corpus.notes[0]


def test_qualtrics_workbook_finds_downloads_by_response_id(tmp_path):
    (tmp_path / "Q2").mkdir()
    (tmp_path / "Q2/R_0_voice.wav").touch()
    rows = [QUESTIONS, [*RESPONSES[0][:-1], "voice.wav"]]
    pd.DataFrame(rows, columns=HEADINGS).to_excel(tmp_path / "survey.xlsx", index=False)
    assert get_values(read_corpus(tmp_path / "survey.xlsx", columns=QUALTRICS_COLUMNS), "id") == ["Q2/R_0_voice.wav"]


@pytest.mark.parametrize(
    "header",
    [REDCAP.splitlines()[0], "Study ID,Event Name,Repeat Instrument,Repeat Instance,Age,BrAC (mg/L),Audio,Complete?"],
)
def test_redcap_rows_get_person_traits_and_readings_of_their_own_event(manifest_reader, header):
    corpus = manifest_reader("\n".join([header, *REDCAP.splitlines()[1:]]), labelled=False)
    assert get_values(corpus, "brac_mg_l") == [0, 0.4, None]
    assert get_values(corpus, "traits") == [{"age": 30}] * 3
    assert get_values(corpus, "speaker") == ["1"] * 3
    assert get_values(corpus, "session") == [f"visit_{number}_arm_1" for number in (1, 2, 3)]
    assert "4 rows of this REDCap export name no recording" in corpus.notes[0]
