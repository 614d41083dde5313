"""Read a Kaldi or ESPnet data directory (wav.scp, utt2spk, ...), or a directory that holds one per split."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from sobervoice.audio.loading import END_TOLERANCE_S, read_duration_s
from sobervoice.data.corpus.readers.records import build_corpus_from_records
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.sheet import Record
from sobervoice.data.corpus.split_names import describe_skipped_directories, find_split_candidates, merge_subsets
from sobervoice.data.corpus.tables.text import read_lines
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import format_items
from sobervoice.data.corpus.wav_scp import parse_wav_entry
from sobervoice.errors import AudioError, CorpusError

_NON_COLUMN_FILES = {"utt2spk", "spk2utt", "utt2dur", "utt2num_frames"}
_AUGMENTATION_SUFFIX = re.compile(r"(_(sp|hires|rvb|reverb|aug))+$")
_SEGMENT = re.compile(r"(?P<recording>\S+)\s+(?P<start>\S+)\s+(?P<end>\S+)(?:\s+(?P<channel>\d{1,3}|[AB]))?", re.ASCII)
_CHANNEL_LETTERS = {"A": "0", "B": "1"}
_MAX_OVERSHOOT_S = 0.5  # The default of --max-overshoot in Kaldi's extract-segments.


class _Entry(NamedTuple):
    """The text after the key on one line of a Kaldi table, with the line's location for messages."""

    location: str
    value: str


def read(path: Path, request: ReadRequest) -> Corpus | None:
    """Return the corpus in `path`, or None if neither it nor a subdirectory holds a `wav.scp`."""
    files: list[Path] = []
    notes: list[str] = []
    if (path / "wav.scp").is_file():
        records = list(_read_records(path, path, files))
    elif directories := sorted(file.parent for file in path.glob("*/wav.scp")):
        subsets = {
            directory.name: list(_read_records(path, directory, files))
            for directory in _select_directories(directories, notes)
        }
        records = merge_subsets(path, subsets, itemgetter("utterance", "path"), notes)
    else:
        return None
    corpus = build_corpus_from_records(path, records, request, files=files, notes=notes)
    return replace(corpus, utterances=tuple(_truncate_overshoot(corpus.utterances)))


def _select_directories(directories: list[Path], notes: list[str]) -> list[Path]:
    """Omit augmented copies such as train_sp and, if any name gives a split, the directories whose names give none."""
    names = [directory.name for directory in directories]
    augmented_names = [name for name in names if _AUGMENTATION_SUFFIX.sub("", name) in set(names) - {name}]
    if augmented_names:
        notes.append(f"These augmented copies of other directories are not read: {format_items(augmented_names, 20)}.")
    originals = [directory for directory in directories if directory.name not in augmented_names]
    with_split = [directory for directory in originals if find_split_candidates(directory.name)]
    if 0 < len(with_split) < len(originals):
        notes.append(describe_skipped_directories([other.name for other in originals if other not in with_split]))
    return with_split or originals


def _read_records(root: Path, directory: Path, files: list[Path]) -> Iterator[Record]:
    """Yield one record per utterance of `directory`, and append each table that is read to `files`."""

    def read_table(name: str) -> dict[str, _Entry]:
        if not (directory / name).is_file():
            return {}
        files.append(directory / name)
        return _parse_table(directory / name)

    def read_columns(prefix: str) -> dict[str, dict[str, _Entry]]:
        names = sorted({file.name for file in directory.glob(f"{prefix}*")} - _NON_COLUMN_FILES)
        return {name.removeprefix(prefix): read_table(name) for name in names}

    recordings, segments, speakers, prompts = map(read_table, ("wav.scp", "segments", "utt2spk", "text"))
    utterance_columns, speaker_columns = {"prompt": prompts} | read_columns("utt2"), read_columns("spk2")
    utterances = segments or recordings
    if orphans := sorted(speakers.keys() - utterances.keys()):
        raise CorpusError(
            f"{speakers[orphans[0]].location}: utterance {orphans[0][:80]} has no recording; "
            "add it, or remove the line."
        )
    for utterance_id, entry in utterances.items():
        speaker = _get_value(speakers, utterance_id)
        record: dict[str, object] = {name: _get_value(table, speaker) for name, table in speaker_columns.items()}
        record |= {name: _get_value(table, utterance_id) for name, table in utterance_columns.items()}
        record |= {"utterance": utterance_id, "speaker": speaker}
        recording, channel = entry, None
        if segments:
            segment = _SEGMENT.fullmatch(entry.value)
            if not segment or segment["recording"] not in recordings:
                raise CorpusError(
                    f"{entry.location}: expected UTTERANCE RECORDING START END [CHANNEL], "
                    "with a recording that wav.scp lists."
                )
            recording = recordings[segment["recording"]]
            record |= {
                "start_s": segment["start"],
                "end_s": None if segment["end"].startswith("-1") else segment["end"],
            }
            if segment["channel"]:
                channel = int(_CHANNEL_LETTERS.get(segment["channel"], segment["channel"])) + 1
        audio_path, piped_channel = parse_wav_entry(recording.value, recording.location)
        record["path"] = _locate_audio(root, directory, audio_path)
        if piped_channel or channel:
            record["channel"] = piped_channel or channel
        yield entry.location, record


def _locate_audio(root: Path, directory: Path, audio_path: str) -> str:
    """Return `audio_path` relative to `root` if it is relative to its own data `directory`, or else unchanged."""
    if os.path.isfile(directory / audio_path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        return (directory.relative_to(root) / audio_path).as_posix()
    return audio_path


def _parse_table(file: Path) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for line_number, line in enumerate(read_lines(file), 1):
        if line.strip():
            key, *remainder = line.split(maxsplit=1)
            entry = _Entry(f"{file}, row {line_number}", "".join(remainder).strip())
            if entries.setdefault(key, entry).value != entry.value:
                raise CorpusError(f"{entry.location}: the key {key[:80]} is listed twice; keep one line.")
    return entries


def _get_value(table: dict[str, _Entry], key: str) -> str:
    return table[key].value if key in table else ""


def _truncate_overshoot(utterances: tuple[Utterance, ...]) -> Iterator[Utterance]:
    """End a segment with its recording if it overshoots by no more than Kaldi accepts."""
    get_duration_s = cache(read_duration_s)
    for utterance in utterances:
        overshoot_s = 0.0
        if utterance.end_s is not None:
            with suppress(AudioError):  # Unreadable files are reported together when the audio is decoded.
                overshoot_s = round(utterance.end_s - get_duration_s(utterance.path), 6)
        yield replace(utterance, end_s=None) if END_TOLERANCE_S <= overshoot_s <= _MAX_OVERSHOOT_S else utterance
