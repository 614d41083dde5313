import json
import os
import shutil
import subprocess
import tarfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.numpy
import scipy.stats
import soundfile

import sobervoice
from sobervoice import Detector, load_audio
from sobervoice.audio.segmenter import segment_audio
from sobervoice.data.cabin.road_noise import generate_road_noise
from sobervoice.detection.decision import compute_decision
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.gates import GATES
from sobervoice.detection.reasons import to_finite_or_none
from sobervoice.detection.segment_table import build_segment_table
from sobervoice.errors import SobervoiceError
from sobervoice.exporter.constants import serialize_constants
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.models.finetuned import FinetunedModel

TESTS_DIRECTORY = Path(__file__).parents[1]
EXAMPLE_DIRECTORY = TESTS_DIRECTORY.parent / "examples" / "javascript"
COLUMN_ALIASES = {gate.serialized_name: gate.column for gate in GATES}
WAVEFORM_KINDS = ["encoder", "finetuned", "convnet"]


@pytest.fixture(scope="module")
def get_export(request, tmp_path_factory):
    """A function that returns the detector of a kind and its export. Stored graphs avoid training networks."""
    stored_directory = tmp_path_factory.mktemp("stored")
    with tarfile.open(TESTS_DIRECTORY / "detection/stored/1/graphs.tar.xz") as archive:
        archive.extractall(stored_directory, filter="data")

    def load_detector(kind):
        if kind == "finetuned":
            frozen, tuned = load_detector("encoder").backend, Detector.load(stored_directory / "finetune").backend
            return Detector(replace(frozen, model=FinetunedModel(frozen.model, 0.8, 0.1, tuned.model)))
        if kind in ("encoder", "light"):
            return Detector.load(request.getfixturevalue(f"{kind}_directory"))
        return Detector.of(kind if kind == "builtin" else stored_directory / kind)

    @cache
    def export_detector(kind):
        detector = load_detector(kind)
        return detector, sobervoice.export(detector, tmp_path_factory.mktemp(kind), verify_speaker=kind != "convnet")

    return export_detector


def read_settings(output_directory):
    return json.loads((output_directory / "preprocessing.json").read_text())


def run_model(session, **inputs):
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


@pytest.mark.parametrize(
    ("kind", "input_names"), [("light", ["light", "waveform"]), *((kind, ["waveform"]) for kind in WAVEFORM_KINDS)]
)
def test_plain_onnx_runtime_gives_the_detectors_scores(get_export, kind, input_names):
    detector, output_directory = get_export(kind)
    onnx.checker.check_model(output_directory / "model.onnx")
    model = onnxruntime.InferenceSession(output_directory / "model.onnx")
    vectors = safetensors.numpy.load_file(output_directory / "test_vectors.safetensors")
    assert (
        [model_input.name for model_input in model.get_inputs()]
        == input_names
        == list(read_settings(output_directory)["inputs"])
    )
    for index in range(3):
        audio = vectors[f"{index}/audio"]
        outputs = run_model(model, **{name: vectors[f"{index}/{name}"] for name in input_names})
        assert outputs["score"] == pytest.approx(vectors[f"{index}/score"], abs=1e-3)
        assert outputs["score"] == pytest.approx(detector.detect(audio, 16_000).score, abs=1e-3)
        (segment,) = segment_audio([audio], detector.backend.segmentation)
        measured = detector.measure_segment(
            CachedAudio.from_samples(segment.samples), with_speaker_features=False
        ).values
        assert {"raw", "speech_s"} <= outputs.keys()
        for name in outputs.keys() & measured.keys():
            assert outputs[name].shape == (1,)
            assert outputs[name] == pytest.approx(measured[name], abs=1e-3), name


@pytest.mark.parametrize("kind", [*WAVEFORM_KINDS, "builtin"])
def test_silence_road_noise_and_very_short_audio_give_all_zero_outputs(get_export, kind, voice01):
    _, output_directory = get_export(kind)
    model, speech = onnxruntime.InferenceSession(output_directory / "model.onnx"), load_audio(voice01[1][0])
    roads = [0.1 * generate_road_noise(road, 1)[:64_000] for road in ("city", "highway", "cobble")]
    for audio in (np.zeros(32_000), *roads, speech[:0], speech[8000:8001], speech[8000:11_999]):
        assert not any(value.any() for value in run_model(model, waveform=audio[None].astype(np.float32)).values())
    codes = {vector["name"]: vector["reason_code"] for vector in read_settings(output_directory)["test_vectors"]}
    assert codes["silence"] == codes["road noise"] == "no_speech"


def test_the_thresholds_follow_the_budget_and_are_the_cautious_ones(get_export, tmp_path):
    detector, output_directory = get_export("light")
    defaults = read_settings(output_directory)
    strict = read_settings(sobervoice.export(detector, tmp_path, false_alarms=0.01, verify_speaker=False))
    assert strict["signs_from"] > defaults["signs_from"] > defaults["no_signs_below"] == strict["no_signs_below"]
    assert strict["test_vectors"][0]["threshold"] > defaults["test_vectors"][0]["threshold"]
    assert (output_directory / "voiceprint.onnx").exists() and not (tmp_path / "voiceprint.onnx").exists()


def test_the_formulas_name_every_constant(get_export):
    def collect_keys(value):
        if isinstance(value, dict):
            return {*value, *(key for child in value.values() for key in collect_keys(child))}
        return {key for child in value for key in collect_keys(child)} if isinstance(value, list) else set()

    sections = ("segmenter", "gates", "speaker", "template", "matching", "decision", "calibration", "own_baseline")
    for _, output_directory in map(get_export, ("builtin", "light")):
        formulas = (output_directory / "formulas.md").read_text()
        assert not [
            key
            for key in collect_keys([read_settings(output_directory).get(name) for name in sections])
            if key not in formulas
        ]


def test_only_the_files_of_an_earlier_export_are_replaced(get_export, light_directory, tmp_path):
    shutil.copytree(get_export("light")[1], tmp_path, dirs_exist_ok=True)
    (tmp_path / "notes.txt").write_text("mine")
    sobervoice.export("builtin", tmp_path, verify_speaker=False)
    remaining_names = {path.name for path in tmp_path.iterdir()}
    assert "notes.txt" in remaining_names and not remaining_names & {
        "measures.onnx",
        "voiceprint.onnx",
        "model_card.md",
    }
    (tmp_path / "model.onnx").write_text("mine too")
    with pytest.raises(SobervoiceError, match=r"model\.onnx would be replaced"):
        sobervoice.export(light_directory, tmp_path)
    assert (tmp_path / "model.onnx").read_text() == "mine too"


@pytest.fixture(scope="module")
def run_node():
    if not (os.environ.get("CI") or (shutil.which("node") and (EXAMPLE_DIRECTORY / "node_modules").is_dir())):
        pytest.skip("needs Node, and `npm install` in examples/javascript")

    def run_script(script, *arguments):
        return subprocess.run(["node", EXAMPLE_DIRECTORY / script, *arguments], capture_output=True, text=True)

    return run_script


@pytest.mark.parametrize("kind", ["builtin", "encoder"])
def test_javascript_passes_the_test_vectors(get_export, run_node, kind):
    _, output_directory = get_export(kind)
    result = run_node("check.js", output_directory)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("ok  ") == len(read_settings(output_directory)["test_vectors"])
    for outcome in ("slower, higher speech: signs", "another voice: other_voice", "already_enrolled", "band: band"):
        assert outcome in result.stdout


def test_javascript_fails_vectors_that_it_does_not_match_and_refuses_features(get_export, run_node, tmp_path):
    settings = read_settings(shutil.copytree(get_export("convnet")[1], tmp_path, dirs_exist_ok=True))
    del settings["test_vectors"][2:]
    settings["test_vectors"][1]["score"] += 0.06
    (tmp_path / "preprocessing.json").write_text(json.dumps(settings))
    result = run_node("check.js", tmp_path)
    assert (result.returncode, [line.split()[0] for line in result.stdout.splitlines()]) == (1, ["ok", "FAILED"])
    assert "takes light features" in run_node("detect.js", get_export("light")[1], "any.wav").stderr


def generate_segments(random, count):
    """Return random segments. The means vary between calls, so that every gate and verdict occurs."""
    defaults = {
        "speech_logit": (6, 1.5),
        "snr_db": (18, 7),
        "c50_db": (15, 3),
        "bandwidth_hz": (6500, 500),
        "pitch_hz": (200, 15),
        "tempo": (10, 1.0),
        "syllables_per_s": (4, 0.2),
        "raw": (0, 0.6),
        "voice": (0.45, 0.2),
        "enrolled_match": (0.7, 0.08),
        "rumble_db": (-45, 5),
        "clipped_share": (0, 0.002),
        "ood": (0, 0.002),
        "dropouts_per_s": (0, 0.002),
        "echo_gain": (0, 0.002),
    }
    values = {name: random.normal(random.normal(mean, std), std, count) for name, (mean, std) in defaults.items()}
    rows = [{name: values[name][row] for name in defaults if random.random() > 0.01} for row in range(count)]
    speech = [row | {"speech_s": random.uniform(0.3, 4)} if random.random() > 0.1 else {"speech_s": 0} for row in rows]
    return [row | {"start_s": 0, "end_s": 4} for row in speech]


def generate_match(random, speech_s, mean_log_ratio):
    match = {"matched_s": random.uniform(0.5, 1) * speech_s}
    for prefix in ("", "supervised_"):
        match[f"{prefix}log_duration_ratio"] = random.normal(mean_log_ratio, 0.05)
        match[f"{prefix}log_pitch_ratio"] = random.normal(0, 0.05)
    return match | {"matched_day_count": random.uniform(1, 8), "supervised_day_count": random.uniform(1, 8)}


@pytest.mark.usefixtures("run_node")
@pytest.mark.parametrize("kind", ["builtin", "light"])
def test_javascript_gives_the_same_decision_for_random_segment_tables(kind):
    detector = Detector.of(kind if kind == "builtin" else TESTS_DIRECTORY / "detection/stored/1/light")
    random, cases, expected = np.random.default_rng(0), [], []
    for _ in range(400):
        segments, sittings = generate_segments(random, random.integers(9)), random.integers(4)
        baseline = [
            {"raw": 0, "bandwidth_hz": 7000, **row, "sitting": index, "day": index // 2}
            for index in range(sittings)
            for row in generate_segments(random, 5)
            if row["speech_s"]
        ]
        is_verifiable = bool(random.integers(2))
        paired_fraction, mean_log_ratio = random.random(), random.normal(0, 0.12)
        for row in segments:
            row["is_compared"] = int(is_verifiable)
            if is_verifiable and row["speech_s"] and random.random() < paired_fraction:
                row |= generate_match(random, row["speech_s"], mean_log_ratio)
        for row in baseline if is_verifiable else baseline + segments:
            row.pop("voice", None), row.pop("enrolled_match", None)
        embeddings = Mock() if is_verifiable else None
        speaker = EnrolledSpeaker(build_segment_table(baseline), embeddings, matcher=Mock(has_templates=is_verifiable))
        table = build_segment_table([{COLUMN_ALIASES.get(key, key): row[key] for key in row} for row in segments])
        decision = compute_decision(detector.backend, table, speaker, detector.false_alarms)
        cases.append([segments, {"baseline": baseline, "isVerifiable": is_verifiable}])
        expected.append(
            [str(decision.verdict), str(decision.reason_code) or None, *map(to_finite_or_none, decision[:3])]
        )
    script = """
        import { readFileSync } from "node:fs";
        import { computeDecision } from "./decision.js";
        const [settings, cases] = JSON.parse(readFileSync(0));
        const decisions = cases.map(([segments, speaker]) => computeDecision(segments, speaker, settings));
        console.log(JSON.stringify(decisions.map((decision) => Object.values(decision).slice(0, 5))));
    """
    stdin = json.dumps([serialize_constants(detector), cases])
    stdout = subprocess.check_output(
        ["node", "--input-type=module", "-e", script], input=stdin, cwd=EXAMPLE_DIRECTORY, text=True
    )
    for actual, reference in zip(json.loads(stdout), expected, strict=True):
        assert actual == pytest.approx(reference, abs=1e-5)
    outcomes = {code or verdict for verdict, code, *_ in expected}
    assert outcomes >= {
        "signs",
        "no_signs",
        "between_thresholds",
        "other_voice",
        "noise",
        "band",
        "no_speech",
        "too_fast",
    }


@pytest.fixture(params=["demo", "real"])
def speaker_audio(request, voice01):
    """Two sittings to enrol, and recordings to classify."""
    if request.param == "demo":
        sittings, clips = (voice01[1], voice01[2][:5]), list(map(load_audio, voice01[3][:3]))
    else:
        paths = sorted((request.getfixturevalue("shared_data") / "emodb").glob("08*"))
        sittings, clips = (paths[:10], paths[10:15]), list(map(load_audio, paths[15:18]))
    # Without its pauses, speech is too long for one segment.
    speech = [
        clip[int(analysis.speech_start_index) : int(analysis.speech_end_index)]
        for clip in clips
        for analysis in [CachedAudio.from_samples(clip).analysis]
    ]
    noisy = clips[0] + np.resize(generate_road_noise("city", 2), len(clips[0])) * clips[0].std()
    return sittings, [*clips[:2], noisy, np.concatenate(2 * speech)]


@pytest.mark.parametrize("kind", ["builtin", "encoder", "convnet"])
def test_javascript_gives_the_readings_of_detect(get_export, run_node, kind, speaker_audio, tmp_path):
    (detector, output_directory), (sittings, clips), profile = get_export(kind), speaker_audio, None
    detector = Detector.of(detector, verify_speaker=read_settings(output_directory)["speaker"]["verify"])
    for sitting in sittings:
        profile = detector.enrol(sitting, profile=profile, force=True, on_refusal=lambda _: None)
    # A sitting that was learnt from a check-in counts only for matched text.
    learnt_sitting = profile.sittings[-1].model_copy(update={"id": "9", "day": "2026-01-01", "supervised": False})
    profile = profile.model_copy(update={"sittings": (*profile.sittings, learnt_sitting)})
    profile.save(tmp_path / "profile.json")
    files = [tmp_path / f"{index}.wav" for index in range(len(clips))]
    for file, clip, subtype in zip(files, clips, ("PCM_16", "FLOAT", "FLOAT", "FLOAT"), strict=True):
        soundfile.write(file, clip, 16_000, subtype)
    result = run_node("detect.js", output_directory, "--profile", tmp_path / "profile.json", *files)
    assert result.returncode == 0, result.stderr
    for file, line in zip(files, result.stdout.splitlines(), strict=True):
        actual, reference = json.loads(line), detector.detect(file, profile=profile, segments=True).to_dict()
        assert reference["score"] is not None
        for name in ("score", "threshold", "lower_threshold", "speech_s", "verdict", "reason_code"):
            assert actual[name] == pytest.approx(reference[name], abs=0.05), name
        assert actual.get("matched_s") == pytest.approx(reference.get("matched_s"), abs=0.05)
        for actual_segment, segment in zip(actual["segments"], reference["segments"], strict=True):
            assert actual_segment == pytest.approx({name: segment[name] for name in actual_segment}, abs=0.021)


def run_module(script, *arguments):
    command = ["node", "--input-type=module", "-e", script, *arguments]
    return json.loads(subprocess.check_output(command, cwd=EXAMPLE_DIRECTORY))


@pytest.mark.usefixtures("run_node")
def test_javascript_computes_the_exact_student_t_quantile():
    script = """
        import { computeStudentTQuantile } from "./thresholds.js";
        console.log(JSON.stringify([1, 2, 3, 4, 15, 200].map((degrees) => computeStudentTQuantile(0.999, degrees))));
    """
    assert run_module(script) == pytest.approx(scipy.stats.t.ppf(0.999, [1, 2, 3, 4, 15, 200]), rel=1e-8)


@pytest.mark.usefixtures("run_node")
def test_javascript_reads_each_kind_of_wav_as_python_does_or_names_the_cause(tmp_path):
    samples = np.sin(np.arange(5001) / 9) / 2
    subtypes = ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")
    valid_cases = [{"format": name, "subtype": subtype} for name in ("WAV", "WAVEX", "RF64") for subtype in subtypes]
    invalid_cases = {
        "Big-endian": {"endian": "BIG"},
        "Unsupported WAVE codec": {"subtype": "IMA_ADPCM"},
        "at 8000 Hz": {"samplerate": 8000},
        "2 channel": {"data": np.zeros((9, 2))},
        "NaN": {"data": [np.nan], "subtype": "FLOAT"},
    }
    cases = [*valid_cases, *invalid_cases.values()]
    paths = [tmp_path / f"{index}.wav" for index in range(len(cases))]
    for path, options in zip(paths, cases, strict=True):
        soundfile.write(path, **{"data": samples, "samplerate": 16_000} | options)
    script = """
        import { readWav } from "./wav.js";
        const read = (path) => readWav(path, 16000).then((samples) => [...samples], (error) => error.message);
        console.log(JSON.stringify(await Promise.all(process.argv.slice(1).map(read))));
    """
    results = run_module(script, *paths)
    for path, result, options in zip(paths, results, valid_cases, strict=False):
        np.testing.assert_allclose(result, soundfile.read(path)[0], atol=1e-4, err_msg=str(options))
    for cause, message in zip(invalid_cases, results[len(valid_cases) :], strict=True):
        assert cause in message
