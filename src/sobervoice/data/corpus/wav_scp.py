"""Find the audio file in a Kaldi `wav.scp` entry. Commands are parsed, and never run."""

import re
import shlex
from itertools import groupby
from pathlib import PurePath

from sobervoice.audio.discovery import AUDIO_SUFFIXES
from sobervoice.errors import CorpusError

_SOX_OPTIONS = (
    r"(?: -[trcbe] ?\S+| --(?:type|rate|channels|bits|encoding)[ =]\S+| -[qDGRsLB]| -V\d?"
    r"| --(?:no-dither|guard|ignore-length))*"
)
_SOX_EFFECTS = r"(?: remix (?P<sox>[1-9])| rate(?: -[a-zA-Z]+)* [\d.]+k?| channels 1| dither| downsample)*"
_FLAC_OPTIONS = r"(?: -[cds]+| --(?:decode|stdout|silent|totally-silent))*"
# Pipeline stages that only copy, decode or resample their input, or select one of its channels.
_DECODING_STAGE = re.compile(
    r"cat INPUT"
    rf"|flac{_FLAC_OPTIONS} INPUT{_FLAC_OPTIONS}"
    rf"|sox{_SOX_OPTIONS} INPUT{_SOX_OPTIONS} -{_SOX_EFFECTS}"
    r"|sph2pipe(?: -f \w+| -p| -c (?P<sph2pipe>[1-9]))* INPUT"
    r"|ffmpeg(?: -(?:threads|v|loglevel|f) \S+| -nostdin| -hide_banner| -y)* -i INPUT"
    r"(?: -(?:ar|ac|ab|f|threads|v|loglevel|acodec|c:a|sample_fmt) \S+| -vn| -af aresample=\d+"
    r"| -(?:map_channel 0\.0\.|af pan=mono\|c0=c)(?P<ffmpeg>\d))* (?:-|pipe:1?)"
)
_STANDARD_INPUT = ("-", "pipe:", "pipe:0", "/dev/stdin")


def parse_wav_entry(entry: str, location: str) -> tuple[str, int | None]:
    """Return the path in `entry`, and the 1-based channel that its commands select, if any.

    Raises:
        CorpusError: A command may change the audio. The message starts with `location`.
    """
    if not entry.endswith("|"):
        return entry, None
    try:
        return _parse_pipeline(entry)
    except ValueError as error:
        raise CorpusError(
            f"{location}: this command does more than decode or resample one file, and commands are not run; "
            "write its output to a file, and list that."
        ) from error


def _parse_pipeline(pipeline: str) -> tuple[str, int | None]:
    lexer = shlex.shlex(pipeline, posix=True, punctuation_chars="|")
    lexer.whitespace_split, lexer.commenters = True, ""
    stages = [list(words) for is_pipe, words in groupby(lexer, "|".__eq__) if not is_pipe]
    [path] = [word for words in stages for word in words[1:] if PurePath(word).suffix.lower() in AUDIO_SUFFIXES]
    channel = None
    for index, (program, *arguments) in enumerate(stages):
        input_name = next((word for word in arguments if word in _STANDARD_INPUT), "-") if index else path
        arguments[arguments.index(input_name)] = "INPUT"
        match = _DECODING_STAGE.fullmatch(" ".join([PurePath(program).name, *arguments]))
        if not match:
            raise ValueError(f"unsupported stage: {program}")
        if match.lastgroup and channel is None:  # After the first selection, the stream is mono.
            channel = int(match[match.lastgroup]) + (match.lastgroup == "ffmpeg")
    return path, channel
