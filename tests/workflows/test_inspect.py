"""`inspect` reports each fault and confound, and none in a valid corpus."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import soundfile

from benchmarks.synthetic_voice import SyntheticVoice
from sobervoice.audio.loading import load_audio
from sobervoice.data.corpus import speaker_checks
from sobervoice.data.corpus.read import read_corpus
from sobervoice.errors import SobervoiceError
from sobervoice.features import voiceprint
from sobervoice.workflows.inspect import inspect

SHORTCUTS = ("prompt", "duration", "level", "background noise", "sample rate")


@cache
def synthesize_speech(speaker):
    """Return ten 1.7 s utterances of `speaker`, which each corpus cuts to its own durations."""
    voice = SyntheticVoice(speaker, False, 0, 16000, 0)
    return [voice.synthesize(1.7) / 32768 for _ in range(10)]


def write_corpus(directory, planted=None):
    rng = np.random.default_rng(1)
    rows = ["path,speaker,label,prompt,split"]
    for speaker in range(8):
        for index, speech in enumerate(synthesize_speech(speaker)):
            cue = planted if index % 2 else None
            samples = speech[: round(16000 * (rng.uniform(1, 1.3) + 0.4 * (cue == "duration")))].copy()
            samples *= (0.015 if cue == "level" else 0.04) * rng.uniform(0.8, 1.2) / samples.std()
            samples += rng.normal(0, 0.008 if cue == "background noise" else 0.002, len(samples))
            name = f"{speaker}-{index}.wav"
            soundfile.write(directory / name, samples, 16001 if cue == "sample rate" else 16000)
            prompt = index // 2 + 4 * (cue == "prompt")
            rows.append(f"{name},s{speaker},{index % 2},{prompt},{'train' if speaker < 6 else 'test'}")
    (directory / "manifest.csv").write_text("\n".join([*rows, ""]))
    return directory / "manifest.csv"


def test_valid_corpus_is_summarized_without_findings(tmp_path):
    audit = inspect(write_corpus(tmp_path), voices=False, jobs=1)
    summary = json.loads(json.dumps(audit.to_dict(), allow_nan=False))
    assert [summary[key] for key in ("utterances", "speakers", "positives", "findings")] == [80, 8, 40, []]
    assert (summary["splits"], summary["rates_hz"]) == ({"train": 60, "test": 20}, {"16000": 80})
    assert summary["hours"] * 3600 == pytest.approx(80 * 1.15, rel=0.03)
    assert audit.lines()[-1] == "No findings."


@pytest.mark.parametrize("planted", SHORTCUTS)
def test_only_the_planted_shortcut_is_found(tmp_path, planted):
    audit = inspect(write_corpus(tmp_path, planted), voices=False, jobs=1)
    [finding] = [finding for finding in audit.findings if finding.kind == "shortcut"]
    assert planted in finding.message
    assert audit.shortcuts[planted] > 85


def test_faults_and_leaks_are_findings_not_errors(tmp_path):
    manifest = write_corpus(tmp_path)
    samples, _ = soundfile.read(tmp_path / "0-0.wav")
    faults = {"7-0": samples, "1-0": 0 * samples, "2-0": samples[:320], "3-1": np.clip(samples, -0.05, 0.05)}
    for name, signal in faults.items():
        soundfile.write(tmp_path / f"{name}.wav", signal, 16000)
    soundfile.write(tmp_path / "3-0.wav", np.clip(np.repeat(samples, 3) * 20, -1, 1), 48000)
    (tmp_path / "4-0.wav").write_text("not audio")
    (tmp_path / "4-1.wav").unlink()
    manifest.write_text(manifest.read_text().replace("5-0.wav,s5", "5-0.wav,s6"))
    audit = inspect(manifest, voices=False, jobs=1)
    assert [(finding.kind, finding.utterances) for finding in audit.findings] == [
        *[("leak", ())] * 2,
        *[("unreadable", ())] * 2,
        ("duplicate", ("0-0.wav", "7-0.wav")),
        ("silent", ("1-0.wav",)),
        ("short", ("2-0.wav",)),
        ("clipped", ("3-0.wav", "3-1.wav")),
        ("rates", ()),
    ]
    assert all(name in "\n".join(audit.lines()) for name in ("s6 (test and train)", "4-0.wav", "4-1.wav"))


def test_digital_silence_is_not_clipping(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.02, 44100)
    soundfile.write(tmp_path / "1.flac", np.pad(noise, (0, 30 * 44100)), 44100)
    assert "clipped" not in [finding.kind for finding in inspect(tmp_path, voices=False, jobs=1).findings]


def test_unusable_corpus_is_still_audited(tmp_path):
    for speaker, label in (("ann", "calm"), ("bob", "sad")):
        (tmp_path / speaker / label).mkdir(parents=True)
        (tmp_path / speaker / label / "1.wav").touch()
    assert inspect(tmp_path, voices=False, jobs=1).unlabelled == 2
    kinds = [finding.kind for finding in inspect(tmp_path, positive="sad", voices=False, jobs=1).findings]
    assert kinds == ["unreadable", "unreadable", "design", "design"]


def test_the_real_duplicate_and_shortcut_in_ravdess(shared_data):
    audit = inspect(shared_data / "intensity.csv", positive="strong", voices=False, jobs=1)
    assert [finding.kind for finding in audit.findings] == ["duplicate", "shortcut"]
    assert audit.shortcuts["duration"] == pytest.approx(65, abs=2)


def list_speaker_findings(rows):
    findings = inspect(pd.DataFrame(rows, columns=["path", "speaker"]), jobs=1).findings
    return [finding for finding in findings if finding.kind in ("second_voice", "same_person")]


@pytest.mark.parametrize("shared", [0.0, 0.45])
def test_embeddings_are_checked_against_speaker_ids(tmp_path, monkeypatch, shared):
    """`shared` is the similarity that all speakers have in common, as in one studio."""
    rng = np.random.default_rng(0)
    axes = np.eye(voiceprint.EMBEDDING_SIZE, dtype=np.float32)
    turns = {"a": [1] * 5, "b": [1] * 5, "c": [2] * 5, "d": [3] * 5, "e": [4] * 5, "f": [5, 5, 5, 6, 6, 5]}

    def create_embeddings(utterance):
        speaker_indices = turns[utterance.speaker]
        directions = shared**0.5 * axes[0] + (1 - shared) ** 0.5 * axes[speaker_indices]
        values = 0.8 * (directions + rng.normal(0, 0.01, directions.shape))
        return speaker_checks.SegmentEmbeddings(
            values, 3.0 * np.arange(len(speaker_indices)), np.full(len(speaker_indices), 3.0)
        )

    monkeypatch.setattr(speaker_checks, "extract_segment_embeddings", create_embeddings)
    monkeypatch.setattr("sobervoice.data.corpus.audit.ensure_voiceprint_graph", lambda: None)
    soundfile.write(tmp_path / "1.wav", np.zeros(160), 16000)
    second, same = list_speaker_findings([(tmp_path / "1.wav", speaker) for speaker in turns])
    assert (second.kind, len(second.utterances), "(6) (near 9 s)" in second.message) == ("second_voice", 1, True)
    assert (same.kind, "a and b" in same.message) == ("same_person", True)


def test_real_second_speaker_and_speaker_under_two_ids(shared_data, tmp_path):
    table = pd.read_csv(shared_data / "everyday.csv")
    man, woman = ([shared_data / path for path in table[table.sex == sex].path[:20]] for sex in "mf")
    for name, clips in {"alone": man[:4], "interview": [*man[:3], *woman[:2], man[3]]}.items():
        soundfile.write(tmp_path / f"{name}.wav", np.concatenate(list(map(load_audio, clips))), 16000)
    rows = [(tmp_path / "alone.wav", "al"), (tmp_path / "interview.wav", "al")]
    rows += [(path, "al" if index % 2 else "alan") for index, path in enumerate(man[4:])]
    second, same = list_speaker_findings(rows + [(path, "bea") for path in woman[2:10]])
    assert [name.rpartition("/")[2] for name in second.utterances] == ["interview.wav"]
    assert "al and alan" in same.message


def test_audit_continues_without_the_speaker_model(demo_corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("SOBERVOICE_MODELS", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    duplicated_rows = pd.DataFrame({"path": [demo_corpus.utterances[0].path] * 2, "speaker": "ann"})
    duplicate, note = inspect(duplicated_rows, jobs=1).findings[:2]
    assert (duplicate.kind, note.message.startswith("Voices were not checked.")) == ("duplicate", True)


def test_utterance_over_the_training_limit_is_reported(tmp_path, monkeypatch):
    for module in ("audit", "utterance"):
        monkeypatch.setattr(f"sobervoice.data.corpus.{module}.MAX_LOADED_DURATION_S", 1)
    soundfile.write(tmp_path / "1.wav", SyntheticVoice(0, False, 0, 16000, 0).synthesize(1.5), 16000)
    corpus = read_corpus(pd.DataFrame({"path": tmp_path / "1.wav", "end_s": [1, 1.5]}), labelled=False)
    accepted, refused = corpus.utterances
    assert len(accepted.load()) == 16000
    with pytest.raises(SobervoiceError, match="limit of 1 s"):
        refused.load()
    findings = inspect(corpus, voices=False, jobs=1).findings
    assert [finding.utterances for finding in findings if finding.kind == "long"] == [(refused.id,)]


def test_class_without_speech_is_reported(tmp_path):
    speech = SyntheticVoice(0, False, 0, 16000, 0).synthesize(1.5)
    for label, samples in {"sober": speech, "drunk": np.random.default_rng(0).normal(0, 0.01, 24000)}.items():
        (tmp_path / "ann" / label).mkdir(parents=True)
        soundfile.write(tmp_path / "ann" / label / "1.wav", samples, 16000)
    messages = [finding.message for finding in inspect(tmp_path, voices=False, jobs=1).findings]
    [message] = [message for message in messages if message.startswith("No speech")]
    assert "positive training recordings" in message
