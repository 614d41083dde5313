"""Kaldi's segments and wav.scp pipelines are read as Kaldi reads them."""

import pytest

from sobervoice.data.corpus.read import read_corpus
from sobervoice.errors import CorpusError
from tests.corpus_files import write_constant_audio, write_lines


@pytest.fixture
def read_utterance(tmp_path):
    write_constant_audio(tmp_path / "a b.wav", 0.25, 0.5, duration_s=2)
    write_lines(tmp_path / "utt2spk", ["u ann"])
    write_lines(tmp_path / "utt2label", ["u sober"])

    def read_utterance(entry="a b.wav", segment="0 1"):
        write_lines(tmp_path / "wav.scp", [f"r {entry}"])
        write_lines(tmp_path / "segments", [f"u r {segment}"])
        return read_corpus(tmp_path).utterances[0]

    return read_utterance


@pytest.mark.parametrize(("field", "expected_level"), [("0", 0.25), ("1", 0.5), ("B", 0.5)])
def test_fifth_segments_field_is_a_zero_based_channel(read_utterance, field, expected_level):
    assert read_utterance(segment=f"0 1 {field}").load().mean() == expected_level


def test_overshoot_of_up_to_half_a_second_is_truncated(read_utterance):
    for end_s in (2.1, 2.3, 2.5):
        assert len(read_utterance(segment=f"1 {end_s} 0").load()) == 16000
    with pytest.raises(CorpusError, match="past the end"):
        read_utterance(segment="1 2.51")


@pytest.mark.parametrize(
    ("pipeline", "expected_channel"),
    [
        ("cat FILE |", None),
        ("cat FILE | /usr/bin/sox -t wav - -c 1 -b 16 -t wav - rate 16000 |", None),
        ("flac -c -d -s FILE|sox -t wav - -r 16k -t wav -|", None),
        ("sox FILE -t wav - rate -v 16k remix 2 dither |", 2),
        ("sph2pipe -f wav -p -c 2 FILE | sox -R -t wav - -t wav - remix 1 rate 16000 |", 2),
        ("cat FILE | ffmpeg -i pipe:0 -af 'pan=mono|c0=c1' -ar 16000 -f wav - |", 2),
    ],
)
def test_decoding_pipeline_is_read_as_its_file(read_utterance, pipeline, expected_channel):
    utterance = read_utterance(pipeline.replace("FILE", "'a b.wav'"))
    assert (utterance.path.name, utterance.channel) == ("a b.wav", expected_channel)


@pytest.mark.parametrize(
    "pipeline", ["cat FILE FILE |", "cat FILE | sox -t wav - -t wav - speed 0.9 |", "cat FILE | head -c 99 |", "|"]
)
def test_other_pipeline_is_refused(read_utterance, pipeline):
    with pytest.raises(CorpusError, match="commands are not run"):
        read_utterance(pipeline.replace("FILE", "'a b.wav'"))


def test_path_may_be_relative_to_its_own_data_directory(tmp_path):
    for split, level in {"train": 0.25, "test": 0.5}.items():
        write_constant_audio(tmp_path / split / "u.wav", level)
        for name, value in {"wav.scp": "u.wav", "utt2spk": split, "utt2label": "sober"}.items():
            write_lines(tmp_path / split / name, [f"u {value}"])
    assert {row.split: row.load().mean() for row in read_corpus(tmp_path).utterances} == {"train": 0.25, "test": 0.5}
