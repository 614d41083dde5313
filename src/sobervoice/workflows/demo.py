"""Run the whole workflow on a small corpus of synthetic voices, as `sobervoice demo` does."""

from dataclasses import dataclass, replace
from pathlib import Path

from sobervoice.data.corpus.read import read_corpus
from sobervoice.detection.detector import Detector
from sobervoice.detection.reading import Reading
from sobervoice.io.files import PathLike
from sobervoice.workflows.results import Results, create_study_output
from sobervoice.workflows.studies import evaluate
from sobervoice.workflows.train import train

CORPUS = Path(__file__).parent / "demo_corpus" / "manifest.csv"
STATE = "simulated"
CAVEAT = (
    f"These are synthetic voices, and the state '{STATE}' is only slower, higher speech. "
    "The figures show the workflow, not accuracy: they say nothing about alcohol."
)


@dataclass(frozen=True)
class Demo:
    """The outputs of `demo`.

    Attributes:
        detector: The directory of the trained detector.
        results: Its evaluation on the test voices.
        readings: Its readings of one voice's ordinary session and simulated session, after enrolment on a third.
        own_baseline: The built-in detector's readings of the same two sessions.
    """

    detector: Path
    results: Results
    readings: list[Reading]
    own_baseline: list[Reading]


def demo(out: PathLike = "sobervoice-demo", *, seed: int = 0, jobs: int | None = None, cache: bool = True) -> Demo:
    """Train, evaluate and detect on synthetic voices, with no download. The figures say nothing about alcohol.

    Args:
        out: The directory in which to write `detector/` and `results/`.
        seed: The seed of all random draws.
        jobs: The number of processes; None for one per core.
        cache: Whether to cache the corpus's features on disk for the next run.

    Returns:
        The detector's directory, its results, and example readings.

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as out:
        ...     demo(out, jobs=1).readings[1].verdict
        'signs'
    """
    corpus = replace(read_corpus(CORPUS, positive=STATE), name="synthetic voices", notes=(CAVEAT,))
    detector_directory, results_directory = Path(out, "detector"), Path(out, "results")
    create_study_output("evaluate").check_target(results_directory)
    detector = train(corpus, detector_directory, seed=seed, jobs=jobs, cache=cache)
    results = evaluate(detector, corpus, results_directory, conditions="paper", seed=seed, jobs=jobs, cache=cache)
    sessions = {
        day: [utterance.path for utterance in corpus.utterances if utterance.session == f"voice01-day{day}"]
        for day in (1, 2, 3)
    }
    test_sessions = {"a test voice, ordinary": sessions[2], f"the same voice, {STATE}": sessions[3]}

    def classify_test_sessions(base_detector: Detector | None) -> list[Reading]:
        # Speaker verification is off, because its model would have to be downloaded.
        unverified = Detector.of(base_detector, verify_speaker=False)
        profile = unverified.enrol(sessions[1])
        return [
            replace(unverified.detect_together(paths, profile=profile), file=name)
            for name, paths in test_sessions.items()
        ]

    return Demo(detector_directory, results, classify_test_sessions(detector), classify_test_sessions(None))
