"""Map a function over utterances in parallel, collecting decoding errors instead of raising them."""

from collections.abc import Callable, Sequence

from sobervoice.data.corpus.utterance import Utterance
from sobervoice.errors import AudioError
from sobervoice.parallel import ComputeConfig, map_recordings

_UTTERANCES_PER_TASK = 64


def map_utterances[Result](
    function: Callable[[Utterance], Result],
    utterances: Sequence[Utterance],
    compute: ComputeConfig,
    description: str,
) -> tuple[dict[Utterance, Result], list[str]]:
    """Return the result of `function` for each readable utterance, and the distinct error messages of the rest.

    `compute` selects the workers, and `description` labels the progress bar.
    """
    outcomes = map_recordings(function, utterances, compute, description, _UTTERANCES_PER_TASK)
    results, errors = {}, []
    for outcome, utterance in zip(outcomes, utterances, strict=True):
        if isinstance(outcome, AudioError):
            errors.append(str(outcome))
        else:
            results[utterance] = outcome
    return results, list(dict.fromkeys(errors))
