"""Compare the scores of the same sentences as separate files, as one recording and as a stream.

Each session of the first folds is scored by detectors that were trained on the other speakers. The built-in detector
gets a profile of the speaker's other session, which gives a wide range of scores. None of the tasks is intoxication.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.corpora import POSITIVE_LABELS
from benchmarks.harness import create_argument_parser
from sobervoice import Detector, Monitor, Profile, Reading, read_corpus
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.corpus.splits import build_partitions
from sobervoice.parallel import ComputeConfig
from sobervoice.training.detector import train_recipe
from sobervoice.training.recipes import load_recipe

FOLD_COUNT = 2


def score_concatenations(
    detector: Detector, profile: Profile | None, clips: Sequence[Samples]
) -> Iterator[tuple[str, Reading]]:
    """Yield a name and a reading for `clips` as one recording with short pauses, with long ones, and as a stream."""
    for pause_s in (0.5, 2.0):
        recording = np.concatenate([np.pad(clip, (0, round(pause_s * RATE_HZ))) for clip in clips])
        yield f"pauses of {pause_s:g} s", detector.detect(recording, RATE_HZ, profile=profile)
    monitor = Monitor(detector, profile=profile)
    yield "a stream", [*monitor.push(recording), *monitor.finish()][-1]


def compute_differences(data_directory: Path, task_name: str) -> Iterator[tuple[str, str, float, bool]]:
    """Yield the detector, the input form, the score's difference from separate files, and if the verdicts conflict."""
    corpus = read_corpus(data_directory / f"{task_name}.csv", positive=POSITIVE_LABELS[task_name])
    cabin = Cabin(music=data_directory / "music")
    for partition in build_partitions(corpus)[:FOLD_COUNT]:
        detectors = {"built-in": Detector.of(None, verify_speaker=False)}
        for name in ("light", "encoder"):
            with tempfile.TemporaryDirectory() as temporary_name:
                backend, _ = train_recipe(
                    load_recipe(name), corpus, partition, cabin, ComputeConfig(1), Path(temporary_name)
                )
            detectors[name] = Detector(backend)
        sessions = defaultdict(list)
        for utterance in partition.test:
            sessions[utterance.speaker, utterance.positive].append(utterance.load())
        for (speaker, positive), clips in sessions.items():
            for name, detector in detectors.items():
                profile = None
                if detector.is_builtin:
                    profile = detector.enrol(sessions[speaker, not positive], RATE_HZ, on_refusal=lambda _: None)
                reference = detector.detect_together(clips, RATE_HZ, profile=profile)
                for input_form, reading in score_concatenations(detector, profile, clips):
                    is_opposite = {reading.verdict, reference.verdict} == {"signs", "no_signs"}
                    yield name, input_form, abs(reading.score - reference.score), is_opposite


def main() -> None:
    """Print the differences by task, detector and input form."""
    data_directory = create_argument_parser(__doc__).parse_args().data
    rows = [(name, *row) for name in ("sad", "bored") for row in compute_differences(data_directory, name)]
    table = pd.DataFrame(rows, columns=["task", "detector", "against files", "difference", "opposite"])
    summary = table.groupby(["task", "detector", "against files"]).agg(
        sessions=("difference", "size"),
        median=("difference", "median"),
        maximum=("difference", "max"),
        opposite=("opposite", "sum"),
    )
    print(summary.round(2).to_string())


if __name__ == "__main__":
    main()
