"""Time detection from samples to a verdict, in Python and through the command, on short and long clips."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import soundfile

from benchmarks.corpora import clip_to_int16_range, load_held_out_speaker, train_demo_detector
from benchmarks.harness import SOBERVOICE_COMMAND, Timing, run_benchmarks, time_command, time_functions
from sobervoice.audio.discovery import list_audio_files
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.audio.segmenter import SegmentationConfig
from sobervoice.detection.detector import Detector
from sobervoice.features.checkpoint import Checkpoint
from sobervoice.features.encoder import DEFAULT_ENCODER, DEFAULT_LAYER_COUNT
from sobervoice.io.downloads import limit_hub_timeouts

type ClipFunction = Callable[[Samples], object]


def _time_detection(
    name: str,
    detect: Callable[..., object],
    speech: Samples,
    peer_name: str,
    run_peer: ClipFunction,
    run_default_peer: ClipFunction | None = None,
) -> Iterator[Timing]:
    """Time `detect` and `run_peer` on 4 s and 60 s of `speech`. `run_default_peer` is the peer without tuning."""
    for clip_s, repeat_count in ((4, 7), (60, 3)):
        clip = clip_to_int16_range(speech[: clip_s * RATE_HZ])
        duration_s, peer_duration_s = time_functions(
            partial(detect, clip, sample_rate=RATE_HZ), partial(run_peer, clip), repeat_count=repeat_count
        )
        note = f"{clip_s / duration_s:,.0f}x real time"
        if run_default_peer:
            (default_duration_s,) = time_functions(partial(run_default_peer, clip), repeat_count=1)
            note += f"; default, padded to 30 s: {default_duration_s:.3g} s"
        job = f"{name}, {clip_s} s of samples to a verdict, one core"
        yield Timing(job, duration_s, peer_name, peer_duration_s, note)


def benchmark_linear(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Time the linear and built-in detectors against openSMILE's feature extraction alone."""
    import opensmile

    peer = "openSMILE, IS11 features alone", partial(opensmile.Smile(opensmile.FeatureSet.IS11), sampling_rate=RATE_HZ)
    enrolment_clips, speech = load_held_out_speaker(data_directory)
    with tempfile.TemporaryDirectory() as temporary_name:
        for recipe in ("svm-clean", "light"):
            detector = train_demo_detector(recipe, Path(temporary_name))
            yield from _time_detection(f"`{recipe}`", detector.detect, speech, *peer)
    detector = Detector.builtin()
    detect = partial(detector.detect, profile=detector.enrol(enrolment_clips, RATE_HZ))
    yield from _time_detection("Built-in with a profile", detect, speech, *peer)


def _split_samples(samples: Samples, max_duration_s: float) -> list[Samples]:
    chunk_size = round(max_duration_s * RATE_HZ)
    return [samples[start : start + chunk_size] for start in range(0, len(samples), chunk_size)]


def benchmark_encoder(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Time the `encoder` detector against the same Whisper layers in `transformers`."""
    import torch
    import transformers

    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()  # suppresses the list of unused layers
    transformers.logging.disable_progress_bar()
    limit_hub_timeouts()
    revision = Checkpoint.from_name(DEFAULT_ENCODER).revision
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(DEFAULT_ENCODER, revision=revision)
    extract_features = partial(extractor, sampling_rate=RATE_HZ, return_tensors="pt")
    model = transformers.WhisperModel.from_pretrained(
        DEFAULT_ENCODER, revision=revision, encoder_layers=DEFAULT_LAYER_COUNT
    )
    whisper = model.encoder

    @torch.inference_mode()
    def encode_unpadded(samples: Samples) -> None:
        """Encode chunks no longer than our segments, because the cost of attention is quadratic in the length."""
        for chunk in _split_samples(samples, SegmentationConfig().longest_s):
            hidden = extract_features(chunk, padding="longest").input_features
            for convolution in (whisper.conv1, whisper.conv2):
                hidden = torch.nn.functional.gelu(convolution(hidden))
            hidden = hidden.mT + whisper.embed_positions.weight[: hidden.shape[-1]]
            for layer in whisper.layers:
                hidden = layer(hidden, None)

    @torch.inference_mode()
    def encode_padded(samples: Samples) -> None:
        for chunk in _split_samples(samples, 30):
            whisper(extract_features(chunk).input_features)

    with tempfile.TemporaryDirectory() as temporary_name:
        detector = train_demo_detector("encoder", Path(temporary_name))
        peer_name = f"`transformers`, the same {DEFAULT_LAYER_COUNT} layers alone, not padded"
        _, speech = load_held_out_speaker(data_directory)
        yield from _time_detection("`encoder`", detector.detect, speech, peer_name, encode_unpadded, encode_padded)


def benchmark_commands(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Measure the time and memory of `--help`, and of `detect` on one file and on a directory's files."""

    def time_median_run(job: str, repeat_count: int, *arguments: object) -> Timing:
        usages = sorted(time_command(*SOBERVOICE_COMMAND, *arguments) for _ in range(1 if quick else repeat_count))
        usage = usages[len(usages) // 2]
        return Timing(job, usage.wall_time_s, note=f"{usage.peak_memory_mb:.0f} MB")

    yield time_median_run("`--help`", 5, "--help")
    enrolment_clips, speech = load_held_out_speaker(data_directory)
    paths = list_audio_files(data_directory / "everyday")[: 20 if quick else None]
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        soundfile.write(directory / "clip.wav", speech[: 4 * RATE_HZ], RATE_HZ)
        Detector.builtin().enrol(enrolment_clips, RATE_HZ).save(directory / "profile.json")
        options_by_name = {"built-in with a profile": ("--profile", directory / "profile.json")}
        for recipe in ("light", "encoder"):
            train_demo_detector(recipe, directory)
            options_by_name[f"`{recipe}`"] = ("--detector", directory / recipe)
        for name, options in options_by_name.items():
            yield time_median_run(f"`detect`, {name}, one file of 4 s", 5, "detect", directory / "clip.wav", *options)
            job = f"`detect`, {name}, {len(paths):,} Opus files, all cores"
            yield time_median_run(job, 1, "detect", *paths, *options)


if __name__ == "__main__":
    run_benchmarks(benchmark_linear, benchmark_encoder, benchmark_commands)
