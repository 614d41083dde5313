"""The `inspect` workflow, which audits a corpus before training."""

from collections.abc import Mapping

from sobervoice.data.corpus.audit import Audit, audit_corpus
from sobervoice.data.corpus.read import CorpusSource, read_corpus
from sobervoice.parallel import ComputeConfig


def inspect(
    corpus: CorpusSource,
    *,
    voices: bool = True,
    positive: str | None = None,
    limit_permille: float | None = None,
    breath_ratio: float | None = None,
    columns: Mapping[str, str] | None = None,
    tier: str | None = None,
    microphone: str = "headset",
    jobs: int | None = None,
    cluster: str | None = None,
) -> Audit:
    """Summarize a corpus and find its leaks, faulty audio and shortcuts. Findings are returned, not raised.

    Args:
        corpus: Any source that `read_corpus` accepts. Labels are optional.
        voices: Check for a second speaker in a recording and one speaker under two ids. The first use downloads 2 MB.
        positive: The label of the positive class, as in `read_corpus`.
        limit_permille: The blood alcohol above which an utterance is positive, as in `read_corpus`.
        breath_ratio: The blood-to-breath ratio, as in `read_corpus`.
        columns: The table's heading for each column name, as in `read_corpus`.
        tier: The participant's TextGrid tier, as in `read_corpus`.
        microphone: For ALC, "headset" or "far".
        jobs: The number of worker processes; None for every core.
        cluster: The address of a Dask scheduler to run on.

    Example:
        >>> import pandas as pd
        >>> from sobervoice.workflows.demo import CORPUS
        >>> recording = read_corpus(CORPUS, labelled=False).utterances[0].path
        >>> twice = pd.DataFrame({"path": [recording] * 2, "speaker": "ann"})
        >>> inspect(twice, voices=False, jobs=1).findings[0].kind
        'duplicate'
    """
    compute = ComputeConfig(jobs, cluster)
    loaded_corpus = read_corpus(
        corpus,
        positive=positive,
        limit_permille=limit_permille,
        breath_ratio=breath_ratio,
        columns=columns,
        tier=tier,
        microphone=microphone,
        labelled=False,
    )
    return audit_corpus(loaded_corpus, compute, voices=voices)
