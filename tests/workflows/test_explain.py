"""Tests of `explain` with a known cue: a 3 kHz whistle of half a second."""

import stat

import numpy as np
import pandas as pd
import pytest
import soundfile

import sobervoice
from sobervoice.errors import SobervoiceError
from sobervoice.evaluation.explain.families import get_feature_family
from sobervoice.evaluation.explain.probes import BandProbe, Scorer
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.sets import create_feature_set
from sobervoice.training.recipes import load_recipe
from tests.figure_cache import reuse_figures

CUE_FAMILY, CUE_S = "spectrum 2 to 4 kHz", 0.5


def add_whistle(samples, start_s):
    start, length = round(start_s * 16_000), round(CUE_S * 16_000)
    cue = np.sin(2 * np.pi * 3000 * np.arange(length) / 16_000) * np.hanning(length) * samples.std()
    return samples + np.pad(cue, (start, len(samples) - start - length)).astype(np.float32)


@pytest.fixture(scope="module")
def whistle_corpus(demo_corpus, tmp_path_factory):
    """The baseline clips of eight speakers, with the cue added to every second clip."""
    directory, rows = tmp_path_factory.mktemp("whistle"), []
    baseline = [
        utterance for utterance in demo_corpus.utterances if not utterance.positive and utterance.speaker <= "voice08"
    ]
    for index, utterance in enumerate(baseline):
        samples, start_s = utterance.load(), 0.4 + index % 5 / 5
        soundfile.write(
            directory / f"{index}.wav", add_whistle(samples, start_s) if index % 2 else samples, 16_000, "FLOAT"
        )
        rows.append((f"{index}.wav", utterance.speaker, ("plain", "whistle")[index % 2], start_s))
    pd.DataFrame(rows, columns=["path", "speaker", "label", "cue_s"]).to_csv(directory / "corpus.csv", index=False)
    return sobervoice.read_corpus(directory / "corpus.csv", positive="whistle")


@pytest.fixture(scope="module")
def detector(whistle_corpus):
    return sobervoice.train(
        whistle_corpus,
        recipe=load_recipe("light")
        .with_model(features=["logmel"])
        .model_copy(update={"training": load_recipe("svm-clean").training}),
        jobs=1,
    )


def find_strongest_time_s(moments, recording):
    rows = moments[moments["recording"] == recording]
    return rows.loc[rows["effect"].idxmax(), ["start_s", "end_s"]].mean()


@reuse_figures()
def test_family_and_interval_of_the_cue_are_found(detector, whistle_corpus, tmp_path):
    explanation = sobervoice.explain(detector, whistle_corpus, tmp_path, jobs=1)
    first = explanation.families.iloc[0]
    assert (first["family"], first["folds_in_top_3"]) == (CUE_FAMILY, 4)
    assert first["lowest_share"] > 50
    highest = next(
        utterance for utterance in whistle_corpus.utterances if utterance.id == explanation.moments["recording"][0]
    )
    assert 0 < find_strongest_time_s(explanation.moments, highest.id) - float(highest.columns["cue_s"]) < CUE_S
    assert len(list(tmp_path.glob("figures/moments-*.pdf"))) == 4


def test_band_probe_finds_the_cue(detector, whistle_corpus):
    contributions = BandProbe()(
        CachedAudio.from_samples(whistle_corpus.utterances[1].load()), Scorer(detector)
    ).contributions
    assert max(contributions, key=contributions.__getitem__) == CUE_FAMILY


@reuse_figures()
def test_an_encoder_is_explained_by_bands(encoder_directory, voice01, tmp_path):
    explanation = sobervoice.explain(encoder_directory, voice01[3][0], tmp_path, jobs=1)
    assert len(explanation.families) == 5
    assert stat.S_IMODE((tmp_path / "report.html").stat().st_mode) == 0o600
    assert explanation.moments["effect"].abs().max() > 0


@reuse_figures()
def test_the_built_in_detector_is_explained_by_its_markers(voice01, tmp_path):
    with pytest.raises(SobervoiceError, match="give --profile"):
        sobervoice.explain("builtin", voice01[3][0], tmp_path)
    changed = np.concatenate([sobervoice.load_audio(path) for path in voice01[3][:3]])
    baseline = np.concatenate([sobervoice.load_audio(path) for path in voice01[2][:3]])
    soundfile.write(tmp_path / "both.wav", np.concatenate([baseline, changed]), 16_000)
    profile = sobervoice.Detector.builtin().enrol(voice01[1])
    explanation = sobervoice.explain("builtin", tmp_path / "both.wav", tmp_path / "out", profile=profile, jobs=1)
    assert {"pitch", "syllable rate"} <= set(explanation.families["family"])
    later = explanation.moments["start_s"] > len(baseline) / 16_000
    assert explanation.moments["effect"][later].mean() > explanation.moments["effect"][~later].mean()


@pytest.mark.parametrize("name", ["is11", "light", "logmel"])
def test_every_named_feature_has_a_family(name):
    names = create_feature_set(name).names
    assert set(map(get_feature_family, names)).isdisjoint(names)
