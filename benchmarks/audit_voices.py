"""Measure the detection and false-positive rates of `inspect`'s findings of a second voice and of duplicate speakers.

    python -m benchmarks.audit_voices DATA [--training]

Only speakers who were held out of the speaker embedding's training are used, unless `--training` is given.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from scripts import open_data
from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.corpus.read import read_corpus
from sobervoice.data.corpus.speaker_checks import check_speaker_ids
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.parallel import ComputeConfig

CLIPS_PER_SPEAKER = 20
SINGLE_PROCESS = ComputeConfig(jobs=1)


def group_by_speaker(data_directory: Path, manifest_name: str, held_out: bool) -> list[list[Utterance]]:
    """Return each speaker's clips. Speakers are sorted by sex, so that nearly all neighbours are of the same sex."""
    utterances = list(read_corpus(data_directory / manifest_name, labelled=False).utterances)
    if manifest_name != "bored.csv":  # no shipped weights were trained on any of its speakers
        speakers = {
            row["speaker"] for row in open_data.list_speech_rows(data_directory, manifest_name, held_out=held_out)
        }
        utterances = [utterance for utterance in utterances if utterance.speaker in speakers]
    groups = defaultdict(list)
    for utterance in utterances:
        groups[str(utterance.traits["sex"]), utterance.speaker].append(utterance)
    return [
        clips[:: max(1, len(clips) // CLIPS_PER_SPEAKER)][:CLIPS_PER_SPEAKER] for _, clips in sorted(groups.items())
    ]


def concatenate_clips(output_path: Path, clips: list[Utterance]) -> Utterance:
    """Write `clips` to `output_path` as one utterance, attributed to the speaker of the last clip."""
    soundfile.write(output_path, np.concatenate([clip.load() for clip in clips]), RATE_HZ)
    return Utterance(output_path.name, output_path, clips[-1].speaker)


def count_findings(clips_by_speaker: list[list[Utterance]], temporary_directory: Path) -> dict[str, str]:
    """Return the true and false findings on the original clips and on corpora with injected faults."""
    all_clips = [clip for clips in clips_by_speaker for clip in clips]
    clips_with_two_ids = [
        replace(clip, speaker=f"{clip.speaker}/{2 * index // len(clips)}")
        for clips in clips_by_speaker
        for index, clip in enumerate(clips)
    ]
    one_speaker_files = [
        concatenate_clips(temporary_directory / f"alone{index}-{clip_count}.wav", clips[:clip_count])
        for index, clips in enumerate(clips_by_speaker)
        for clip_count in (6, CLIPS_PER_SPEAKER)
    ]
    neighbours = [*clips_by_speaker[1:], clips_by_speaker[0]]
    two_speaker_files = [
        concatenate_clips(temporary_directory / f"mixed{index}.wav", [other[0], *clips[:2], other[1], *clips[2:4]])
        for index, (clips, other) in enumerate(zip(clips_by_speaker, neighbours, strict=True))
    ]
    original, two_ids, one_speaker, two_speakers = (
        check_speaker_ids(utterances, SINGLE_PROCESS)
        for utterances in (all_clips, clips_with_two_ids, one_speaker_files, two_speaker_files)
    )
    true_pair_count = sum(len({name.partition("/")[0] for name in pair}) == 1 for pair in two_ids.same_speaker_pairs)
    speaker_count = len(clips_by_speaker)
    return {
        "second voice found": f"{len(two_speakers.second_speaker_starts_s)} of {speaker_count}",
        "false, 6 or 20 clips joined": f"{len(one_speaker.second_speaker_starts_s)} of {len(one_speaker_files)}",
        "false, single clips": f"{len(original.second_speaker_starts_s)} of {len(all_clips)}",
        "two ids found": f"{true_pair_count} of {speaker_count}",
        "false pairs": f"{len(original.same_speaker_pairs)} of {speaker_count * (speaker_count - 1) // 2}",
    }


def main() -> None:
    """Print the counts for each corpus."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--training", action="store_true")
    arguments = parser.parse_args()
    manifest_names = ["chapters.csv", "everyday.csv"]
    for name in manifest_names if arguments.training else ["bored.csv", *manifest_names]:
        clips_by_speaker = group_by_speaker(arguments.data, name, held_out=not arguments.training)
        with tempfile.TemporaryDirectory() as temporary_name:
            print(name, count_findings(clips_by_speaker, Path(temporary_name)), flush=True)


if __name__ == "__main__":
    main()
