"""Find utterances with identical samples, regardless of file name, tags and container format."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain

import xxhash

from sobervoice.audio.loading import load_audio
from sobervoice.data.corpus.mapping import map_utterances
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.parallel import ComputeConfig

_PROBE_SPAN_S = (1.2, 1.22)  # Most recordings start with silence, which would make them all candidates.


def find_duplicate_audio(
    utterances: Sequence[Utterance], compute: ComputeConfig
) -> tuple[list[list[Utterance]], list[str]]:
    """Return the groups of identical `utterances`, and the error messages of unreadable ones.

    Only utterances that agree in a 20 ms probe are decoded in full.
    """
    probe_hashes, errors = map_utterances(_hash_probe, utterances, compute, "Checking recordings")
    candidates = list(chain.from_iterable(_group_by_key(probe_hashes.items())))
    sample_hashes, decode_errors = map_utterances(_hash_samples, candidates, compute, "Comparing recordings")
    return _group_by_key((utterance, key) for utterance, key in sample_hashes.items() if key), errors + decode_errors


def _group_by_key(keyed_utterances: Iterable[tuple[Utterance, Hashable]]) -> list[list[Utterance]]:
    """Return the groups of two or more utterances that share a key."""
    groups = defaultdict(list)
    for utterance, key in keyed_utterances:
        groups[key].append(utterance)
    return [group for group in groups.values() if len(group) > 1]


def _hash_probe(utterance: Utterance) -> int:
    span_start_s, span_end_s = utterance.turns[0] if utterance.turns else (utterance.start_s, utterance.end_s)
    start_s, end_s = (span_start_s + offset_s for offset_s in _PROBE_SPAN_S)
    if span_end_s is not None and span_end_s < end_s:
        start_s = end_s = span_start_s
    samples = load_audio(utterance.path, start_s=start_s, end_s=end_s, channel=utterance.channel, past_end_ok=True)
    return xxhash.xxh3_64_intdigest(samples.tobytes())


def _hash_samples(utterance: Utterance) -> str | None:
    """Return the hash of all samples, or None for silence and DC, whose duplicates leak nothing."""
    hasher, has_signal = xxhash.xxh3_128(), False
    for block in utterance.read_blocks():
        hasher.update(block.tobytes())
        has_signal = has_signal or bool((block != block[:1]).any())
    return hasher.hexdigest() if has_signal else None
