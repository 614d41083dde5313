import numpy as np
import pytest
import soundfile

from sobervoice.errors import CorpusError
from tests.data.corpus.manifests import build_manifest, get_values


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("tmin,tmax", "0.5,63"),
        ("Begin Time (s),End Time (s)", "0.5,63"),
        ("onset_ms,offset_ms", "500,63000"),
        ("start,end", "0 days 00:00:00.500000,0 days 00:01:03"),
        ("from,to", "00:00:00.5,00:01:03"),
        ("start,stop", "0.5s,63 s"),
        ("start_s,end_s", "0:00.5,1:03"),
        ("offset_s,duration_s", "0.5,62.5"),
        ("start_sec,duration_sec", "0.5,62.5"),
        ("audio_filepath,offset,duration", "b/1.wav,0.5,62.5"),
    ],
)
def test_span_heading_aliases(manifest_reader, headings, cells):
    [utterance] = manifest_reader(build_manifest(f"0,{cells}", headings=f"label,{headings}")).utterances
    assert (utterance.start_s, utterance.end_s) == (0.5, 63)


@pytest.mark.parametrize("cells", ["3,4", "14:05,14:07"])
@pytest.mark.parametrize("headings", ["onset,offset", "start_time,end_time", "start_sample,end_sample"])
def test_unitless_span_columns_are_rejected(manifest_reader, headings, cells):
    content = build_manifest(f"0,{cells}", headings=f"label,{headings}")
    with pytest.raises(CorpusError, match=r"row 2.*may or may not"):
        manifest_reader(content)
    assert get_values(manifest_reader(content, columns={"start_s": ""}), "end_s") == [None]


@pytest.mark.parametrize("headings", ["word_start,word_end", "in,out", "offset,duration"])
def test_ambiguous_numeric_pairs_are_rejected(manifest_reader, headings):
    with pytest.raises(CorpusError, match="--column start_s="):
        manifest_reader(build_manifest("0,3,4", headings=f"label,{headings}"))


def test_dates_and_lone_duration_are_not_a_span(manifest_reader):
    assert get_values(
        manifest_reader(build_manifest("0,2024-02-01 14:05,3", headings="label,start,duration")), "end_s"
    ) == [None]


def test_span_past_the_end_is_rejected_with_its_row(manifest_reader, manifest_directory):
    soundfile.write(manifest_directory / "second.wav", np.zeros(16000), 16000)
    content = "path,speaker,label,start_s,end_s\nsecond.wav,s,0,0.5,1.005\n"
    assert len(manifest_reader(content).utterances[0].load()) == 8000
    for span in ("40,45", "0.5,3", "2,"):
        with pytest.raises(CorpusError, match=r"row 3: .*past the end"):
            manifest_reader(f"{content}second.wav,s,1,{span}\n")


@pytest.mark.parametrize("cells", [("1", "2"), ("0", "1"), ("Left", "R"), ("A", "B")])
def test_channel_column(manifest_reader, manifest_directory, cells):
    soundfile.write(manifest_directory / "two.wav", np.full((160, 2), [0.25, 0.5]), 16000)
    corpus = manifest_reader("path,speaker,label,channel\n" + "".join(f"two.wav,{cell},0,{cell}\n" for cell in cells))
    assert [utterance.load().mean() for utterance in corpus.utterances] == [0.25, 0.5]
    assert len(set(get_values(corpus, "selection_key"))) == 2
