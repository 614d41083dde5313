"""Apply a function to the audio of many clips, in parallel and through the feature cache."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import chain, groupby
from pathlib import Path

from sobervoice.audio.samples import Samples
from sobervoice.data.cabin.clip import Clip, Mix
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.errors import AudioError
from sobervoice.features.cached_audio import CachedAudio, Traits
from sobervoice.io.digests import hash_file, hash_values
from sobervoice.parallel import ComputeConfig, map_ordered, split_into_batches
from sobervoice.training.cache import CacheBatch, open_cache_batch

UNCACHED_KEY_PREFIX = "uncached/"  # Starts the key of a feature set whose values do not depend on the audio alone.

_DECODING_VERSION = 1  # Increment it when a change in decoding changes the samples that a feature set receives.
_MEMOIZED_FILE_MIN_BYTES = 2**24


def map_clips[Result](
    function: Callable[[CachedAudio], Result], clips: Sequence[Clip], compute: ComputeConfig, description: str
) -> Iterator[Result]:
    """Yield `function(audio)` for each of `clips`, in order, under a progress bar labelled `description`."""
    process_batch = partial(apply_to_clips, function, compute.cache)
    return chain.from_iterable(map_ordered(process_batch, split_into_batches(clips, compute), compute, description))


def apply_to_clips[Result](
    function: Callable[[CachedAudio], Result], use_cache: bool, clips: Sequence[Clip]
) -> list[Result]:
    """Return `function(audio)` for each of `clips`, in this process. Adjacent clips share decoding and mixing."""
    results = []
    with open_cache_batch() as cache_batch:
        for utterance, utterance_clips in groupby(clips, key=lambda clip: clip.utterance):
            load_clean = cache(utterance.load)
            source_key = (compute_content_digest(utterance.path), *utterance.selection_key) if use_cache else None
            for mix, mix_clips in groupby(utterance_clips, key=lambda clip: clip.mix):
                audio_key = hash_values(_DECODING_VERSION, source_key, mix and mix.key)
                get_or_compute = partial(_get_or_compute, cache_batch, audio_key) if use_cache else None
                load_mixed = partial(_load_mixed, mix, load_clean)
                audio = CachedAudio(load_mixed, get_utterance_traits(utterance), get_or_compute)
                results += [function(audio.get_slice(clip.span)) for clip in mix_clips]
    return results


def get_utterance_traits(utterance: Utterance) -> Traits:
    """Return the traits of `utterance`, plus the keys by which a `FeatureFile` finds its row."""
    return {**utterance.traits, "utterance": utterance.id, "path": str(utterance.path), "start_s": utterance.start_s}


def compute_content_digest(path: Path) -> str:
    """Return the digest of the file at `path`. That of a large file, which may hold many spans, is memoized."""
    try:
        status = path.stat()
        if status.st_size > _MEMOIZED_FILE_MIN_BYTES:
            return _hash_file_memoized(path, status.st_ctime_ns, status.st_mtime_ns)
        return hash_file(path)
    except OSError as error:
        raise AudioError(f"{path}: cannot be opened ({error.strerror}); check the path.") from error


@lru_cache(maxsize=1024)
def _hash_file_memoized(path: Path, *_timestamps_ns: int) -> str:
    return hash_file(path)


def _get_or_compute(cache_batch: CacheBatch, audio_key: str, key: str, compute: Callable[[], bytes]) -> bytes:
    return compute() if key.startswith(UNCACHED_KEY_PREFIX) else cache_batch.get_or_compute(audio_key, key, compute)


def _load_mixed(mix: Mix | None, load_clean: Callable[[], Samples]) -> Samples:
    return mix.apply(load_clean()) if mix else load_clean()
