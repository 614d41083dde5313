"""Selection of the baseline utterances on which test speakers are enrolled."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.detection.detector import Detector
from sobervoice.detection.profile import Profile
from sobervoice.errors import SobervoiceError
from sobervoice.io.digests import derive_seed
from sobervoice.training.detector import get_session_id

BUILTIN_ENROLMENT_COUNT = 10  # The default for the built-in detector, which has no score without a profile.

_FIRST_SESSION_DAY = date(2000, 1, 1)  # An arbitrary date: scores depend only on which recordings share a day.


@dataclass(frozen=True)
class EnrolmentSplit:
    """The division of test utterances into enrolment and scoring.

    Attributes:
        baselines: Each speaker's enrolment utterances.
        scored: The test utterances that remain to be scored.
        notes: Caveats for the report.
    """

    baselines: Mapping[str, Sequence[Utterance]]
    scored: Sequence[Utterance]
    notes: Sequence[str]


def choose_enrolment(corpus: Corpus, test_utterances: Sequence[Utterance], count: int, seed: int) -> EnrolmentSplit:
    """Select up to `count` baseline utterances of each speaker, from a session that is not scored where possible.

    Utterances that `corpus` reserves for enrolment take precedence over `test_utterances`. `seed` orders the
    utterances that have no time.
    """
    if not count:
        return EnrolmentSplit({}, test_utterances, ())
    reserved_by_speaker = group_by_speaker(
        utterance
        for utterance in corpus.utterances
        if utterance.split in ("enrol", "unlisted") and is_baseline(utterance)
    )
    sort_key = partial(_get_chronological_key, seed)
    baselines, excluded, notes = {}, set[Utterance](), []
    for speaker, utterances in sorted(group_by_speaker(test_utterances).items()):
        if reserved := reserved_by_speaker.get(speaker):
            explicit = [utterance for utterance in reserved if utterance.split == "enrol"]
            candidates = sorted(explicit or reserved, key=sort_key)
        else:
            candidates = sorted(_select_test_baselines(utterances), key=sort_key)
            if len(set(map(get_session_id, candidates))) > 1:
                candidates = _select_session(candidates, count)
                excluded.update(candidates)
                notes.append("Where a speaker has several baseline sessions, the one enrolled from is not scored.")
            elif len(candidates) == len(utterances) or 1 < len(candidates) == _count_negatives(utterances):
                candidates = candidates[:-1]  # One utterance remains, to measure this speaker's false alarms.
        baselines[speaker] = candidates[:count]
        excluded.update(baselines[speaker])
        scored = [utterance for utterance in utterances if utterance not in excluded]
        notes += _describe_caveats(baselines[speaker], scored, count)
    return EnrolmentSplit(baselines, [utterance for utterance in test_utterances if utterance not in excluded], notes)


def build_profile(detector: Detector, baseline: Sequence[Utterance]) -> Profile | None:
    """Enrol `baseline` with `detector`, or return None if it has too little usable speech.

    As in a study, each session counts as a separate day, whatever the files' modification times or today's date.
    """
    if not baseline:
        return None
    sessions = list(map(get_session_id, baseline))
    days = [_FIRST_SESSION_DAY + timedelta(days=sessions.index(session)) for session in sessions]
    try:
        waveforms = [utterance.load() for utterance in baseline]
        return detector.enrol(waveforms, RATE_HZ, traits=baseline[0].traits, day=days)
    except SobervoiceError:
        return None


def is_baseline(utterance: Utterance) -> bool:
    """Return whether `utterance` is negative and alcohol-free; a BAC under the limit is negative but no baseline."""
    return utterance.positive is False and not utterance.bac_permille


def group_by_speaker(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Return each speaker's `utterances`, in their original order."""
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker].append(utterance)
    return dict(groups)


def _select_test_baselines(utterances: Sequence[Utterance]) -> list[Utterance]:
    return [utterance for utterance in utterances if utterance.split != "control" and is_baseline(utterance)]


def _select_session(utterances: Sequence[Utterance], count: int) -> list[Utterance]:
    """Return the smallest session with at least `count` utterances or, failing that, the largest session."""
    sessions = defaultdict(list)
    for utterance in utterances:
        sessions[get_session_id(utterance)].append(utterance)
    return min(sessions.values(), key=lambda session: (-min(len(session), count), len(session)))


def _describe_caveats(enrolled: Sequence[Utterance], scored: Sequence[Utterance], count: int) -> Iterator[str]:
    """Yield the notes on one speaker, of whom `count` enrolment utterances were requested."""
    if not enrolled:
        yield "Some speakers have no baseline recording to enrol, and were scored without a profile."
        return
    if not _count_negatives(scored):
        yield (
            "Where a speaker's only negative recording was enrolled, it is not scored, so that speaker counts in "
            "no false-alarm rate. Record a second baseline, best on another day."
        )
    if len(enrolled) < count:
        yield f"Some speakers have too few baseline clips to enrol {count}, and were enrolled with fewer."
    if set(map(get_session_id, _select_test_baselines(scored))) & set(map(get_session_id, enrolled)):
        yield (
            "Optimistic: enrolment clips come from the same session as the scored baseline clips, so the "
            "detector can gain from telling one day from another."
        )


def _get_chronological_key(seed: int, utterance: Utterance) -> tuple[bool, str | float, int]:
    """Return a sort key by time, since enrolment precedes use. `seed` breaks ties."""
    time = utterance.time
    return time is None, time if isinstance(time, float | int) else str(time), derive_seed(seed, utterance.id)


def _count_negatives(utterances: Sequence[Utterance]) -> int:
    return sum(not utterance.positive and utterance.split != "control" for utterance in utterances)
