"""Write the small audio and text files from which the corpus tests build their corpora."""

import gzip
import json

import numpy as np
import soundfile


def write_constant_audio(path, *levels, duration_s=1):
    """Write one constant level per channel, so that the samples identify the file and the channel."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.full((16000 * duration_s, len(levels)), levels), 16000)
    return path


def write_lines(path, lines):
    """Write each of `lines` as text or, if it is not a string, as JSON. A .gz suffix compresses the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def write_kaldi_directory(directory, speakers):
    """Write a data directory with one utterance per speaker, whose audio is in ../wav."""
    paths = [write_constant_audio(directory.parent / f"wav/{speaker}.wav", 0.5) for speaker in speakers]
    write_lines(directory / "wav.scp", [f"{path.stem} {path}" for path in paths])
    write_lines(directory / "utt2spk", [f"{speaker} {speaker}" for speaker in speakers])
    write_lines(directory / "utt2label", [f"{speaker} sober" for speaker in speakers])
