"""Test `extract_features` and its file formats."""

import os
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.io.arff
import soundfile
from threadpoolctl import threadpool_limits

from sobervoice.audio.loading import load_audio
from sobervoice.data.corpus import feature_table, utterance
from sobervoice.errors import AudioError, SobervoiceError
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.is11 import CONTOUR_NAMES, FEATURE_NAMES, Is11, contours, is11
from sobervoice.features.sets import create_feature_set
from sobervoice.workflows.features import extract_features
from tests.features.is11.signals import RATE_HZ, make_synthetic_speech

SPEAKERS = ["007", "NA", "two words"]


def write_recording(path, duration_s=1.0, seed=0):
    soundfile.write(path, make_synthetic_speech(duration_s, seed), RATE_HZ, format="WAV")
    return path


@pytest.fixture
def files(tmp_path):
    return [write_recording(tmp_path / f"{seed}.wav", 1 + seed / 4, seed) for seed in range(3)]


@pytest.fixture
def manifest(files, tmp_path):
    columns = {"path": [file.name for file in files], "speaker": SPEAKERS, "bac_permille": [0, 0.9, 0.2]}
    pd.DataFrame(columns).to_csv(tmp_path / "corpus.csv", index=False)
    return tmp_path / "corpus.csv"


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(feature_table, "_ROWS_PER_BATCH", 2)


def read_feature_file(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    if path.suffix == ".csv":
        return pd.read_csv(path, dtype={"speaker": str}, keep_default_na=False)
    if path.suffix == ".arff":
        table = pd.DataFrame(scipy.io.arff.loadarff(path)[0])
        return table.assign(speaker=table.speaker.map(bytes.decode))
    with np.load(path, allow_pickle=False) as saved:
        counts = saved.get("frames", 1)
        metadata = {name: np.repeat(saved[name], counts) for name in ("speaker", "bac_permille")}
        return pd.DataFrame(metadata).join(pd.DataFrame(saved["values"], columns=saved["names"]))


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".arff", ".npz"])
@pytest.mark.parametrize("frames", [False, True])
def test_every_format_holds_the_exact_values(manifest, files, suffix, frames):
    out = manifest.with_name(f"out{suffix}")
    summary = extract_features(manifest, out=out, frames=frames, jobs=1)
    with threadpool_limits(1):  # The workers use one thread, and more threads round differently.
        parts = [contours(samples).T if frames else is11(samples)[None] for samples in map(load_audio, files)]
    expected, counts = np.concatenate(parts), list(map(len, parts))
    table = read_feature_file(out)
    names = list(CONTOUR_NAMES if frames else FEATURE_NAMES)
    np.testing.assert_array_equal(table[names].to_numpy(np.float32), expected)
    assert list(table.speaker) == list(np.repeat(SPEAKERS, counts))
    assert list(table.bac_permille) == list(np.repeat([0, 0.9, 0.2], counts))
    assert (summary.recordings, summary.rows, summary.features, summary.failures) == (3, *expected.shape, [])


@pytest.mark.parametrize("name", ["is11", "logmel", "markers"])
def test_rows_follow_the_order_of_the_files(files, name):
    table = extract_features(files[::-1], feature_set=name, jobs=1)
    features = create_feature_set(name)
    assert list(table.columns) == ["utterance", "path", *features.names]
    assert list(table.utterance) == list(map(str, files[::-1]))
    np.testing.assert_allclose(
        table.iloc[2, 2:].astype(float), CachedAudio.from_samples(load_audio(files[0])).get_features(features)
    )


@pytest.mark.parametrize("name", ["is11", "logmel"])
def test_long_and_short_recordings_give_the_feature_sets_frames(tmp_path, name):
    files = [write_recording(tmp_path / "long.wav", 65), write_recording(tmp_path / "short.wav")]
    table = extract_features(files, feature_set=name, frames=True, jobs=1)
    for file in files:
        rows = table[table.utterance == str(file)]
        np.testing.assert_allclose(
            rows.iloc[:, 3:].T, create_feature_set(name).extract_frames(load_audio(file)), atol=1e-4
        )
        np.testing.assert_allclose(rows.time_s, np.arange(len(rows)) / 100)


def test_labels_are_kept_but_not_needed(manifest):
    assert list(extract_features(manifest, feature_set="logmel", jobs=1).positive) == [False, True, False]
    assert "positive" not in extract_features(manifest.parent, feature_set="logmel", jobs=1)


def test_a_row_covers_only_its_span(files, tmp_path):
    (tmp_path / "spans.csv").write_text("path,speaker,start_s,end_s\n2.wav,a,0.25,1\n")
    values = extract_features(tmp_path / "spans.csv")[list(FEATURE_NAMES)]
    np.testing.assert_array_equal(values.iloc[0], is11(load_audio(files[2])[4000:16000]))


@pytest.mark.parametrize("frames", [False, True])
@pytest.mark.parametrize("cache", [False, True])
def test_unreadable_files_are_reported_and_the_others_are_extracted(files, tmp_path, frames, cache):
    unreadable_paths = [tmp_path / name for name in ("missing.wav", "empty.wav", "text.wav", "nan.wav")]
    unreadable_paths[1].touch()
    unreadable_paths[2].write_text("not audio")
    soundfile.write(unreadable_paths[3], np.full(800, np.nan), RATE_HZ, "FLOAT")
    no_samples = tmp_path / "no samples"
    soundfile.write(no_samples, np.zeros(0), RATE_HZ, format="WAV")
    out = tmp_path / "out.parquet"
    summary = extract_features([*unreadable_paths, files[0], no_samples], out=out, frames=frames, cache=cache, jobs=1)
    assert all(file.name in failure for file, failure in zip(unreadable_paths, summary.failures, strict=True))
    assert list(read_feature_file(out).utterance.unique()) == [str(files[0]), str(no_samples)]


def test_a_returned_table_warns_of_bad_files(files, tmp_path):
    with pytest.warns(UserWarning, match="missing.wav"):
        table = extract_features([files[0], tmp_path / "missing.wav"], jobs=1)
    assert (len(table), len(table.attrs["failures"])) == (1, 1)


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".arff", ".npz"])
def test_an_earlier_result_survives_a_run_that_reads_nothing(tmp_path, suffix):
    out = tmp_path / f"out{suffix}"
    extract_features(write_recording(tmp_path / "a.wav"), feature_set="logmel", out=out)
    (tmp_path / "a.wav").unlink()
    previous_content = out.read_bytes()
    with pytest.raises(AudioError, match=r"missing\.wav"):
        extract_features(tmp_path / "missing.wav", out=out)
    assert out.read_bytes() == previous_content
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".arff", ".npz"])
def test_only_a_table_of_features_is_replaced(manifest, files, suffix):
    out = manifest.with_name(f"out{suffix}")
    for frames in (True, False, True):
        extract_features(manifest, feature_set="logmel", out=out, frames=frames, jobs=1)
    if suffix == ".parquet":
        pd.read_parquet(out).assign(rating=1).to_parquet(out)
    elif suffix == ".npz":
        np.savez(out, **np.load(out), rating=[1, 2, 3])
    else:
        out.write_text(out.read_text().replace("bac_permille", "rating"))
    edited = out.read_bytes()
    with pytest.raises(SobervoiceError, match="did not write it"):
        extract_features(files, out=out)
    assert out.read_bytes() == edited


def test_a_directorys_manifest_is_not_replaced(manifest):
    with pytest.raises(SobervoiceError, match="did not write it"):
        extract_features(manifest.parent, out=manifest)
    assert list(pd.read_csv(manifest)) == ["path", "speaker", "bac_permille"]


def test_arff_has_the_class_last(manifest):
    extract_features(
        pd.read_csv(manifest).assign(path=lambda table: manifest.parent / table.path, speaker="a"),
        feature_set="logmel",
        out=manifest.with_suffix(".arff"),
        jobs=1,
    )
    rows, header = scipy.io.arff.loadarff(manifest.with_suffix(".arff"))
    assert (header.names()[-1], list(rows["positive"])) == ("positive", [b"false", b"true", b"false"])


def test_invalid_arguments_are_refused(manifest):
    for arguments, message in [
        ({"out": manifest.with_suffix(".json")}, r"\.parquet, \.csv"),
        ({"out": manifest}, "also an input"),
        ({"out": manifest / "below.csv"}, "Cannot write"),
        ({"feature_set": "mfcc"}, "choose from: is11"),
        ({"feature_set": "markers", "frames": True}, "has no frames"),
    ]:
        with pytest.raises(SobervoiceError, match=message):
            extract_features(manifest, **arguments)
    for source in ([], np.zeros(100), None):
        with pytest.raises(SobervoiceError, match="Give a corpus"):
            extract_features(source)


def test_special_characters_are_escaped_in_each_format(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.wav", 'Jürgen 你好, "a"\\\n@data.wav']
    for name in names:
        write_recording(name)
    for suffix in (".csv", ".arff", ".parquet"):
        extract_features(names, feature_set="logmel", out=f"out{suffix}", jobs=1)
    assert list(pd.read_parquet("out.parquet").utterance) == names
    assert list(pd.read_csv("out.csv").utterance) == ["'=1+1.wav", names[1]]
    lines = (tmp_path / "out.arff").read_text("utf-8").splitlines()
    assert lines[-3] == "@data"
    assert lines[-1].startswith(r'"Jürgen 你好, \"a\"\\\n@data.wav",')


def test_a_file_name_that_is_not_utf8_is_escaped(files, tmp_path):
    path = files[0].rename(tmp_path / os.fsdecode(b"caf\xe9.wav"))
    assert extract_features([path, files[1]], feature_set="logmel", jobs=1).utterance[0].endswith(r"caf\udce9.wav")


def test_the_cache_is_used_and_never_stale(files, monkeypatch):
    first = extract_features(files[0])
    with monkeypatch.context() as patch:
        patch.setattr(Is11, "extract_features_from_blocks", lambda *_: pytest.fail("measured again"))
        pd.testing.assert_frame_equal(extract_features(files[0]), first)
    write_recording(files[0], seed=9)
    assert not extract_features(files[0]).equals(first)


def test_memory_does_not_grow_with_a_recordings_duration(tmp_path, monkeypatch):
    monkeypatch.setattr(utterance, "MAX_LOADED_DURATION_S", 60)
    minute = make_synthetic_speech(60)
    peaks = []
    for minutes in (4, 12):
        soundfile.write(tmp_path / "long.wav", np.tile(minute, minutes), RATE_HZ)
        tracemalloc.start()
        table = extract_features(tmp_path / "long.wav", cache=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert table["f0__duration"][0] == pytest.approx(60 * minutes, abs=0.02)
    assert peaks[1] < peaks[0] + 5e6  # The additional contours would take 11 MB, and the samples 31 MB.
