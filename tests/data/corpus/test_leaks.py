"""Speakers and audio must not cross splits or folds."""

import numpy as np
import pytest
import soundfile

from sobervoice.data.corpus.leaks import validate_no_leaks
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.errors import AudioError, CorpusError
from sobervoice.parallel import ComputeConfig


@pytest.fixture(scope="module")
def validate_rows(tmp_path_factory):
    directory = tmp_path_factory.mktemp("signals")
    noise = np.random.default_rng(0).integers(-3000, 3000, (2, 32000), dtype=np.int16)
    other_ending = np.concatenate([noise[0, :30000], noise[1, :2000]])
    signals = {"a.wav": noise[0], "a.flac": noise[0], "b.wav": noise[1], "almost.wav": other_ending}
    for name, samples in (signals | {"silent.wav": 0 * noise[0], "silent.flac": 0 * noise[0]}).items():
        soundfile.write(directory / name, samples, 16000)

    def validate_rows(column, *rows):
        utterances = (Utterance(name, directory / name, speaker, **{column: subset}) for name, speaker, subset in rows)
        return validate_no_leaks(Corpus("made", tuple(utterances)), ComputeConfig(1))

    return validate_rows


@pytest.mark.parametrize(
    ("column", "first", "second"), [("split", "train", "test"), ("split", "train", "dev"), ("fold", "1", "2")]
)
def test_shared_speaker_or_duplicate_audio_is_refused(validate_rows, column, first, second):
    with pytest.raises(CorpusError, match=f"more than one {column}: ann"):
        validate_rows(column, ("a.wav", "ann", first), ("b.wav", "ann", second))
    with pytest.raises(CorpusError, match=r"identical audio.*a\.wav.*a\.flac"):
        validate_rows(column, ("a.wav", "ann", first), ("a.flac", "bob", second))


def test_duplicate_audio_is_refused_across_generated_folds_and_enrolment(validate_rows):
    with pytest.raises(CorpusError, match="identical audio"):
        validate_rows("split", ("a.wav", "ann", None), ("a.flac", "bob", None))
    with pytest.raises(CorpusError, match="identical audio"):
        validate_rows("split", ("a.wav", "ann", "test"), ("a.flac", "ann", "enrol"))


@pytest.mark.parametrize(
    "rows",
    [
        [("a.wav", "ann", "test"), ("b.wav", "ann", "enrol"), ("almost.wav", "ann", "control")],
        [("a.wav", "ann", "train"), ("a.flac", "ann", "train"), ("almost.wav", "bob", "test")],
        [("silent.wav", "ann", "train"), ("silent.flac", "bob", "test")],
    ],
)
def test_harmless_overlap_is_accepted(validate_rows, rows):
    assert validate_rows("split", *rows) is None


def test_unreadable_files_are_refused_together(validate_rows):
    with pytest.raises(AudioError, match=r"gone\.wav.*1 more"):
        validate_rows("split", ("gone.wav", "ann", "train"), ("lost.wav", "bob", "test"))
