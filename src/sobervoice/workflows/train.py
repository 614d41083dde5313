"""Train a detector, as `sobervoice train` does."""

import weakref
from collections.abc import Mapping
from contextlib import ExitStack

from sobervoice.data.corpus.leaks import validate_no_leaks
from sobervoice.data.corpus.read import CorpusSource
from sobervoice.data.corpus.splits import build_training_partition
from sobervoice.detection.detector import Detector
from sobervoice.detection.storage.detector_directory import DETECTOR_DIRECTORY
from sobervoice.errors import SobervoiceError
from sobervoice.io.files import PathLike, create_scratch_directory
from sobervoice.training.detector import delete_checkpoints, train_recipe
from sobervoice.training.recipes import Recipe, load_recipe
from sobervoice.workflows.invocation import Invocation


def train(
    corpus: CorpusSource,
    out: PathLike | None = None,
    *,
    recipe: PathLike | Recipe = "light",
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
) -> Detector:
    """Train a detector on the corpus's train and dev splits, or on all of it if it has none.

    Args:
        corpus: A manifest, a directory, a DataFrame or a `Corpus`.
        out: The directory to save the detector in; None to keep it in memory.
        recipe: A built-in recipe's name, or a TOML file.
        positive: The label of the positive class; see `read_corpus`.
        limit_permille: The blood alcohol above which an utterance is positive; see `read_corpus`.
        breath_ratio: The blood-to-breath ratio; see `read_corpus`.
        columns: The corpus's heading for each standard column; see `read_corpus`.
        tier: The annotation tier to read; see `read_corpus`.
        microphone: The ALC microphone to read; see `read_corpus`.
        noise: A directory of recordings to use in place of generated road noise.
        music: A directory of songs, for the conditions with music.
        talk: A directory of other people's speech, for passengers and talk radio.
        seed: The seed of all random draws.
        jobs: The number of processes; None for one per core.
        cluster: The address of a Dask scheduler to run on.
        device: The device on which networks train: auto, cpu, cuda or cuda:N.
        cache: Whether to cache the corpus's features on disk for the next run.

    Returns:
        The trained and calibrated detector.

    Examples:
        >>> from sobervoice.workflows.demo import CORPUS
        >>> train(CORPUS, recipe="svm-clean", positive="simulated", jobs=1).state
        'simulated'
    """
    invocation = Invocation(train, locals())
    recipe = load_recipe(recipe)
    if recipe.is_study_only:
        raise SobervoiceError(
            f"Recipe {recipe.name} uses your own classifier or features, and a saved detector holds no code; run it "
            "with `sobervoice compare`."
        )
    corpus, cabin = invocation.read_corpus(corpus), invocation.build_cabin()
    if out is not None:
        DETECTOR_DIRECTORY.check_target(out, corpus.input_paths)
    partition = build_training_partition(corpus)
    validate_no_leaks(corpus, invocation.compute)
    with ExitStack() as stack:
        scratch_directory = stack.enter_context(create_scratch_directory())
        backend, fit_result = train_recipe(recipe, corpus, partition, cabin, invocation.compute, scratch_directory)
        if out is None:
            weakref.finalize(backend, stack.pop_all().close)  # A network reads its graph from there.
        else:
            Detector(backend).save(out)
    delete_checkpoints([fit_result.checkpoint])
    return Detector(backend) if out is None else Detector.load(out)
