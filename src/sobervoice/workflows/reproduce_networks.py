"""The workflow of `sobervoice reproduce networks`, the study of Agu et al."""

from collections.abc import Mapping
from dataclasses import replace

from sobervoice.data.cabin.conditions import CLEAN
from sobervoice.data.corpus.read import CorpusSource
from sobervoice.errors import require_extra
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.networks_paper import ROWS
from sobervoice.evaluation.projection import project_clips
from sobervoice.evaluation.report.networks import build_network_sections
from sobervoice.evaluation.runner import run_study
from sobervoice.evaluation.study import Study
from sobervoice.io.files import PathLike
from sobervoice.training.recipes import load_recipe
from sobervoice.workflows.invocation import Invocation
from sobervoice.workflows.results import Results, check_study_output, finalize_study

_QUICK_SETTINGS = {"width": 8, "window_s": 1.0, "epochs": 2, "batch_size": 8, "max_batches": 4}
_QUICK_NOTE = (
    "This is a quick run, made only to check the set-up: the networks are narrow and barely trained, so its "
    "figures say nothing about them. Run it without --quick for results."
)
_MAX_PROJECTED_CLIPS = 1000
_QUICK_MAX_PROJECTED_CLIPS = 100


def reproduce_networks(
    corpus: CorpusSource,
    out: PathLike,
    *,
    quick: bool = False,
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
    """Train and test every row of the paper's table on clean speech.

    A row that needs a trait that the corpus lacks is reported as not run.

    Args:
        corpus: A manifest, a directory, a DataFrame or a `Corpus`.
        out: The output directory.
        quick: Whether to train narrow networks for a few batches, which only checks the set-up.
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
        >>> reproduce_networks("ALC", "networks").summary  # doctest: +SKIP
    """
    invocation = Invocation(reproduce_networks, locals())
    require_extra("neural", "Training the networks")
    compute, cabin = invocation.compute, invocation.build_cabin()
    loaded_corpus = invocation.read_corpus(corpus)
    check_study_output(invocation, loaded_corpus)
    recipes = [load_recipe(name).with_model(**(_QUICK_SETTINGS if quick else {})) for name in ROWS]
    study = run_study(loaded_corpus, recipes, cabin, [CLEAN], compute)
    study = replace(study, notes=(*([_QUICK_NOTE] if quick else []), *study.notes, *_describe_trait_caveats(study)))
    max_clips = _QUICK_MAX_PROJECTED_CLIPS if quick else _MAX_PROJECTED_CLIPS
    embeddings = project_clips(loaded_corpus, cabin.seed, compute, max_clips=max_clips)
    metrics = Metrics(study.scores)
    return finalize_study(
        study,
        invocation,
        recipes=recipes,
        title=f"{'A quick check of the' if quick else 'The'} networks study on {loaded_corpus.name}",
        extra_sections=build_network_sections(study, metrics, embeddings),
        metrics=metrics,
    )


def _describe_trait_caveats(study: Study) -> list[str]:
    name = "convnet-all-traits"
    if name in study.not_run:
        return []
    present = {trait for utterance in study.corpus.utterances for trait in utterance.traits}
    expected = load_recipe(name).model["traits"]
    notes = []
    if missing := [trait for trait in expected if trait not in present]:
        notes.append(f"{name} ran without {', '.join(missing)}, which this corpus lacks.")
    if present & {"mood_day", "mood_test"}:
        notes.append(f"{name} is told the speaker's mood, which partly gives the label away.")
    return notes
