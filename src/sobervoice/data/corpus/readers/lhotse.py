"""Read lhotse manifests (recordings with supervisions, or cuts) from a directory or from one file."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from sobervoice.data.corpus.readers.records import build_corpus_from_records
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.sheet import Record, check_table_size
from sobervoice.data.corpus.split_names import merge_subsets
from sobervoice.data.corpus.tables.json_lines import iter_json_objects
from sobervoice.data.corpus.utterance import Corpus
from sobervoice.errors import CorpusError

type _JsonObject = Mapping[str, Any]

_MANIFEST_NAME = re.compile(r"(?P<prefix>.*?)(?P<kind>recordings|supervisions|cuts)(?P<suffix>.*\.jsonl?(\.gz)?)")
_LHOTSE_FIELDS = {"recording_id", "supervisions", "tracks"}
_get_utterance_key = itemgetter("utterance", "path", "start_s")


def read(path: Path, request: ReadRequest) -> Corpus | None:
    """Return the corpus in the directory or manifest `path`, or None if it holds no lhotse manifests."""
    manifest_sets = _find_manifest_sets(path)
    if not manifest_sets:
        return None
    _, first_entry = next(iter_json_objects(manifest_sets[0][0]), ("", {}))
    if _LHOTSE_FIELDS.isdisjoint(first_entry):
        return None
    notes: list[str] = []
    subsets: dict[str, list[Record]] = {}
    for files in manifest_sets:
        subsets[files[0].name] = list(_read_records(*files))
        check_table_size(path, sum(map(len, subsets.values())))
    if len(subsets) > 1:
        records = merge_subsets(path, subsets, _get_utterance_key, notes)
    else:
        [records] = subsets.values()
    return build_corpus_from_records(path, records, request, files=chain.from_iterable(manifest_sets), notes=notes)


def _find_manifest_sets(path: Path) -> list[tuple[Path, ...]]:
    """Return each pair of supervisions and recordings files or, if there is none, each cuts file."""
    pairs: list[tuple[Path, ...]] = []
    cuts: list[tuple[Path, ...]] = []
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if not (name := _MANIFEST_NAME.fullmatch(file.name)):
            continue
        pair = tuple(file.with_name(name["prefix"] + kind + name["suffix"]) for kind in ("supervisions", "recordings"))
        if name["kind"] == "cuts":
            cuts.append((file,))
        elif pair not in pairs and all(map(Path.is_file, pair)):
            pairs.append(pair)
    return pairs or cuts


def _read_records(file: Path, recordings_file: Path | None = None) -> Iterator[Record]:
    """Yield one record per supervision. `file` holds cuts, unless a `recordings_file` is given."""
    recording_entries = iter_json_objects(recordings_file) if recordings_file else ()
    recordings = {str(recording.get("id")): recording for _, recording in recording_entries}
    seen_keys = set()
    for location, entry in iter_json_objects(file):
        try:
            if recordings_file:
                yield location, _build_record(location, entry, recordings[entry["recording_id"]], 0.0)
                continue
            if "recording" not in entry:
                raise _create_unsupported_audio_error(location)
            for supervision in entry.get("supervisions") or [{**entry, "start": 0.0}]:
                record = _build_record(location, supervision, entry["recording"], entry["start"])
                # A supervision that spans two adjacent cuts is listed in both.
                if (key := _get_utterance_key(record)) not in seen_keys:
                    seen_keys.add(key)
                    yield location, {**_get_custom_fields(entry), **record}
        except (KeyError, TypeError, AttributeError, StopIteration) as error:
            raise CorpusError(
                f"{location}: a field, its recording or its channel is missing; run `lhotse validate`."
            ) from error


def _build_record(
    location: str, supervision: _JsonObject, recording: _JsonObject, cut_start_s: float
) -> dict[str, object]:
    channel = supervision.get("channel", 0)
    channels = channel if isinstance(channel, list) else [channel]
    source = next(source for source in recording["sources"] if set(channels) & set(source["channels"]))
    # Resampling changes neither times nor content, and all audio is resampled to 16 kHz when it is decoded.
    is_transformed = any(transform["name"] != "Resample" for transform in recording.get("transforms") or ())
    if source["type"] != "file" or is_transformed:
        raise _create_unsupported_audio_error(location)
    start_s = cut_start_s + supervision["start"]
    covers_recording = start_s <= 0 and supervision["duration"] >= recording["duration"]
    selects_channel = len(channels) == 1 and len(source["channels"]) > 1
    return {
        **_get_custom_fields(supervision),
        **{name: supervision[name] for name in ("speaker", "gender", "language") if name in supervision},
        "utterance": supervision["id"],
        "prompt": supervision.get("text"),
        "path": source["source"],
        "start_s": round(max(start_s, 0.0), 6),
        "end_s": None if covers_recording else round(start_s + supervision["duration"], 6),
        "channel": source["channels"].index(channels[0]) + 1 if selects_channel else None,
    }


def _get_custom_fields(entry: _JsonObject) -> dict[str, object]:
    return {name: value for name, value in (entry.get("custom") or {}).items() if not isinstance(value, dict | list)}


def _create_unsupported_audio_error(location: str) -> CorpusError:
    return CorpusError(
        f"{location}: the audio is mixed, transformed, or not a local file; write it out with CutSet.save_audios first."
    )
