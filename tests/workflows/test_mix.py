import numpy as np
import pytest
import soundfile

from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ
from sobervoice.errors import SobervoiceError
from sobervoice.workflows.mix import mix
from tests.synthetic_music import generate_tune, write_tunes

SPEECH = generate_tune(99).astype(np.float32)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".mp3"])
def test_loudest_condition_is_normalized_without_clipping(tmp_path, suffix):
    out = tmp_path / f"mixed{suffix}"
    mix(
        SPEECH,
        sample_rate=RATE_HZ,
        condition="cobble+music5",
        music=write_tunes(tmp_path / "songs", 1),
        out=out,
    )
    assert 0.5 < np.abs(load_audio(out)).max() < 1


def test_output_file_has_the_mean_snr(tmp_path):
    returned = mix(SPEECH, sample_rate=RATE_HZ, condition="highway", levels="physical", out=tmp_path / "a.wav")
    mixed = load_audio(tmp_path / "a.wav")
    assert np.allclose(mixed, returned, atol=1e-6)
    speech = SPEECH * (mixed @ SPEECH) / (SPEECH @ SPEECH)
    assert 20 * np.log10(speech.std() / (mixed - speech).std()) == pytest.approx(-9, abs=0.2)


def test_clean_is_unchanged_and_seeds_differ():
    assert np.array_equal(mix(SPEECH, sample_rate=RATE_HZ, condition="clean"), SPEECH)
    assert not np.allclose(*(mix(SPEECH, sample_rate=RATE_HZ, condition="city", seed=seed) for seed in (0, 1)))


def test_invalid_arguments_are_rejected(tmp_path):
    source = tmp_path / "speech.wav"
    soundfile.write(source, SPEECH, RATE_HZ)
    with pytest.raises(SobervoiceError, match="also an input"):
        mix(source, condition="city", out=source)
    with pytest.raises(SobervoiceError, match=r"\.wav, \.flac"):
        mix(source, condition="city", out=tmp_path / "a.txt")
    with pytest.raises(SobervoiceError, match="silent"):
        mix(np.zeros(RATE_HZ), sample_rate=RATE_HZ, condition="city")


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".opus", ".mp3"])
def test_only_an_earlier_mix_is_overwritten(tmp_path, suffix):
    speech = SPEECH[: RATE_HZ // 4]
    for condition in ("city", "office"):
        mix(speech, sample_rate=RATE_HZ, condition=condition, out=tmp_path / f"mixed{suffix}")
    soundfile.write(user_file := tmp_path / f"own{suffix}", speech, RATE_HZ, format="WAV")
    before = user_file.read_bytes()
    with pytest.raises(SobervoiceError, match="did not write it"):
        mix(SPEECH, sample_rate=RATE_HZ, condition="city", out=user_file)
    assert user_file.read_bytes() == before


def test_passenger_requires_talk_and_talk_files_are_never_overwritten(tmp_path):
    with pytest.raises(SobervoiceError, match="--talk"):
        mix(SPEECH, sample_rate=RATE_HZ, condition="passenger")
    talk, notes = write_tunes(tmp_path / "talk", 1), []
    (talk / "credits.txt").write_text("Invented")
    mixed = mix(SPEECH, sample_rate=RATE_HZ, condition="passenger", talk=talk, out=talk / "mixed.wav", notes=notes)
    assert len(mixed) > len(SPEECH)
    assert "credits.txt" in notes[0]
    with pytest.raises(SobervoiceError, match="also an input"):
        mix(SPEECH, sample_rate=RATE_HZ, condition="passenger", talk=talk, out=talk / "mixed.wav")
