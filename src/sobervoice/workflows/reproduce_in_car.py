"""The workflow of `sobervoice reproduce in-car`, the study of Zhang, Weninger and Schuller (2012)."""

from collections.abc import Mapping
from dataclasses import replace

from sobervoice.data.corpus.read import CorpusSource
from sobervoice.evaluation.in_car_paper import MODEL_B, MODEL_NAMES
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.report.in_car import build_in_car_sections
from sobervoice.evaluation.runner import run_study
from sobervoice.io.files import PathLike
from sobervoice.training.recipes import load_recipe
from sobervoice.workflows.invocation import Invocation
from sobervoice.workflows.results import Results, check_study_output, finalize_study


def reproduce_in_car(
    corpus: CorpusSource,
    out: PathLike,
    *,
    levels: str = "paper",
    positive: str | None = None,
    limit_permille: float | None = None,
    breath_ratio: float | None = None,
    columns: Mapping[str, str] | None = None,
    tier: str | None = None,
    microphone: str = "headset",
    noise: PathLike | None = None,
    music: PathLike | None = None,
    talk: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    device: str = "auto",
    cache: bool = True,
) -> Results:
    """Test clean training, model A and model B in the 16 conditions.

    Without `music` there are four conditions and no model B, which would equal model A.

    Args:
        corpus: A manifest, a directory, a DataFrame or a `Corpus`.
        out: The output directory.
        levels: The preset of mean road SNRs: `paper` or `physical`.
        positive: The label of the positive class, as for `read_corpus`.
        limit_permille: The blood alcohol in per mille above which an utterance is positive.
        breath_ratio: The blood-to-breath ratio by which breath readings are converted.
        columns: The table's heading for each column, such as `{"path": "Recording"}`.
        tier: The participant's tier in TextGrids.
        microphone: For ALC, "headset" or "far".
        noise: A directory of recordings that replace the generated road noise.
        music: A directory of songs, for the conditions with music.
        talk: A directory of other people's speech, for passengers and talk radio.
        seed: The seed of all random choices.
        jobs: The number of processes, or None for one per core.
        cluster: The address of a Dask scheduler to run on.
        device: The device on which networks train: "auto", "cpu", "cuda" or "cuda:N".
        cache: Whether to keep extracted features on disk for the next run.

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> from sobervoice.workflows.demo import CORPUS
        >>> with TemporaryDirectory() as out:
        ...     list(reproduce_in_car(CORPUS, out, positive="simulated", jobs=1).summary["recipe"])
        ['svm-clean', 'svm-noise']
    """
    invocation = Invocation(reproduce_in_car, locals())
    cabin, loaded_corpus = invocation.build_cabin(levels), invocation.read_corpus(corpus)
    check_study_output(invocation, loaded_corpus)
    not_run = {} if cabin.music else {MODEL_B: "Model B is trained with songs; give them with --music."}
    recipes = [load_recipe(name) for name in MODEL_NAMES if name not in not_run]
    study = run_study(loaded_corpus, recipes, cabin, cabin.conditions, invocation.compute)
    study = replace(study, not_run={**study.not_run, **not_run})
    metrics = Metrics(study.scores)
    return finalize_study(
        study,
        invocation,
        recipes=recipes,
        title=f"The in-car study on {loaded_corpus.name}",
        extra_sections=build_in_car_sections(study, metrics),
        metrics=metrics,
    )
