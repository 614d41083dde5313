import shutil

import pytest

from sobervoice.data.corpus.read import read_corpus
from sobervoice.errors import CorpusError, SobervoiceError
from tests.data.corpus.manifests import CLEAN_MANIFEST, build_manifest, get_positives, get_values


def test_clean_manifest(manifest_reader, manifest_directory):
    corpus = manifest_reader(CLEAN_MANIFEST)
    first, _, third, _ = corpus.utterances
    assert (get_positives(corpus), corpus.state, corpus.notes) == ([False, True, False, True], "intoxicated", ())
    assert (first.path, first.speaker, first.split) == (manifest_directory / "Müller a/1.wav", "007", "train")
    assert (first.start_s, first.end_s, first.traits) == (0.5, 2.25, {"sex": "f", "age": 31})
    assert (third.speaker, third.start_s, third.end_s, third.traits) == ("NA", 0, None, {"sex": "m"})


def test_ids_are_relocatable_and_unique(manifest_reader, manifest_directory, tmp_path):
    corpus = manifest_reader("path,speaker,label\n录音\\1.wav,王,sober\n录音/1.wav,王,drunk\n")
    moved = read_corpus(shutil.copytree(manifest_directory, tmp_path / "moved") / "manifest.csv")
    assert (
        [utterance.id for utterance in corpus.utterances]
        == [utterance.id for utterance in moved.utterances]
        == ["录音/1.wav", "录音/1.wav (2)"]
    )
    assert all(utterance.path.is_file() for utterance in moved.utterances)


def test_blank_optional_columns_keep_every_row(manifest_reader):
    corpus = manifest_reader("path,speaker,label,session,split,fold,prompt,age\nb/1.wav,1,0,,,,,\nb/2.wav,01,1\n")
    assert [
        (utterance.session, utterance.split, utterance.fold, utterance.prompt) for utterance in corpus.utterances
    ] == [(None,) * 4] * 2
    assert "01 and 1" in corpus.notes[0]


def test_shared_session_names_are_prefixed_with_the_speaker(manifest_reader):
    corpus = manifest_reader("path,speaker,label,session\nb/1.wav,ann,0,1\nb/2.wav,bob,1,1\n")
    assert [utterance.session for utterance in corpus.utterances] == ["ann/1", "bob/1"]


def test_identifiers_that_differ_in_case_or_zeros(manifest_reader):
    corpus = manifest_reader(
        build_manifest("0,monday,A", "0,Monday,a", "1,day 1,B", "1,day_01,B", headings="label,session,fold")
    )
    assert get_values(corpus, "session") == ["monday", "monday", "day 1", "day_01"]
    assert get_values(corpus, "fold") == ["A", "A", "B", "B"]
    assert [note.rpartition(": ")[2] for note in corpus.notes] == [
        "monday and Monday.",
        "A and a.",
        "day 1 and day_01.",
    ]
    assert manifest_reader("path,speaker,label\nb/1.wav,P01,0\nb/2.wav,p1,1\n").notes[0].endswith("P01 and p1.")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no header"),
        ("path,speaker,label\n", {}, "no rows"),
        ("path,label\nb/1.wav,sober\n", {}, "no column 'speaker'"),
        ("Title\n" + build_manifest("sober") + "\nb/2.wav,,sober\n", {}, "row 5: the speaker is blank"),
        (build_manifest("sober", ""), {}, "row 3: the label is blank"),
        (build_manifest("drunk", "?"), {"positive": "drunk"}, "row 3: the label is blank"),
        ("path,speaker\nb/1.wav,s\n", {}, "no labels"),
        (build_manifest("sober", "tipsy"), {}, r"\(sober, tipsy\).*--positive"),
        (build_manifest("calm", "sad"), {"positive": "glad"}, "one of: calm, sad"),
        (build_manifest("sober"), {"limit_permille": 0.3}, "needs a column bac_permille"),
        (build_manifest("sober"), {"limit_permille": float("nan")}, "--limit-permille is nan"),
        (build_manifest("sad"), {"limit_permille": 0.3, "positive": "sad"}, "only one"),
        (build_manifest("0.8", headings="bac"), {}, "per mille.*percent"),
        (build_manifest("80", headings="bac_permille"), {}, "row 2.*check the unit"),
        (build_manifest("-1", headings="bac_permille"), {}, "row 2.*not a number"),
        (build_manifest("0,8", headings="bac_permille"), {}, "row 2: 4 values under 3"),
        (build_manifest("0.8,0.8", headings="bac_permille,bac_percent"), {}, "disagree"),
        (build_manifest("0,0", headings="label,Label"), {}, "two columns"),
        (build_manifest('0,"1,200"', headings="label,start_s"), {}, "decimals or thousands"),
        (build_manifest("0,3", headings="label,start"), {}, "rename it start_s or give --column start_s=start"),
        (build_manifest("0,3,2", headings="label,start_s,end_s"), {}, "not after"),
        (build_manifest("0,holdout", headings="label,split"), {}, "unknown split"),
        (build_manifest('0,"oops, no', "1,x", headings="label,comment"), {}, "row 2.*quotation mark"),
        ("path,speaker,label\nelsewhere/1.wav,s,0\n", {}, "does not exist"),
    ],
)
def test_invalid_manifest_error_names_the_cause(manifest_reader, content, options, message):
    with pytest.raises(CorpusError, match=message) as error_info:
        manifest_reader(content, **options)
    assert "\n" not in str(error_info.value)


def test_column_mapping(manifest_reader):
    content = "Our study\nRecording,Pt,Blow,Speaker,Drink (%),Room\nb/1.wav,ann,0.3,JBL,5,A\nb/2.wav,bob,0,JBL,5,\n"
    corpus = manifest_reader(content, columns={"path": "Recording", "speaker": "pt", "brac_mg_l": "Blow"})
    assert (get_values(corpus, "speaker"), get_values(corpus, "bac_permille")) == (["ann", "bob"], [0.63, 0])
    assert corpus.get_column("Room") == {"b/1.wav": "A", "b/2.wav": None}
    with pytest.raises(CorpusError, match=r"choose from: .*room"):
        corpus.get_column("floor")
    for columns, message in [
        ({}, "among Recording, Pt, .*--column path=HEADING"),
        ({"path": "Recording", "speaker": "Who"}, "no heading 'Who' among recording, pt"),
        ({"file": "Recording"}, "choose from: path, speaker"),
    ]:
        with pytest.raises(SobervoiceError, match=message):
            manifest_reader(content, columns=columns)


def test_implausible_reading_and_inconsistent_sex_are_noted(manifest_reader):
    high, sexes = manifest_reader(build_manifest("0,f", "6,m", headings="bac_permille,sex")).notes
    assert ("implausible" in high, "(6)" in high, sexes.endswith("two people: s.")) == (True,) * 3
