"""The arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

Corpus = Annotated[
    Path,
    Argument(metavar="CORPUS", help="A table of recordings, or a directory: ALC, speaker/label/*.wav, Kaldi and more."),
]
Recordings = Annotated[list[str], Argument(metavar="AUDIO...", help="Recordings, or directories of them.")]
TrainedDetector = Annotated[Path, Argument(metavar="DETECTOR", help="The directory that `train` wrote.")]
Detector = Annotated[Path | None, Option(metavar="DIR", help="A trained detector; else the built-in one.")]
Profile = Annotated[Path | None, Option(metavar="FILE", help="The speaker's baseline, from `enrol`.")]
OutputDirectory = Annotated[Path, Option(metavar="DIR", help="The directory to write to.")]
Json = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]
Levels = Annotated[str, Option(metavar="paper|physical", help="How loud the road is.")]
Conditions = Annotated[
    str,
    Option(metavar="clean|paper|physical", help="What to test in; or names, such as city,cobble+music10."),
]
Enrol = Annotated[int, Option(metavar="N", min=0, help="Enrol each test speaker on N baseline clips.")]
TraitValues = Annotated[
    list[str] | None, Option("--trait", metavar="NAME=VALUE", help="For a network conditioned on traits.")
]

_SHARED_OPTIONS = {
    "positive": (
        str | None,
        None,
        Option(metavar="LABEL", help="The label to detect, unless it is intoxication."),
    ),
    "limit_permille": (
        float | None,
        None,
        Option(metavar="X", help="Positive is a BAC above this. [default: 0.5]"),
    ),
    "breath_ratio": (
        float | None,
        None,
        Option(metavar="X", help="Blood-to-breath ratio, for breath readings. [default: 2100]"),
    ),
    "columns": (
        list[str] | None,
        None,
        Option("--column", metavar="NAME=HEADING", help="What a table calls a column, such as path=Recording."),
    ),
    "tier": (str | None, None, Option(metavar="NAME", help="The participant's tier in TextGrids, or `none`.")),
    "microphone": (str, "headset", Option(metavar="headset|far", help="Which of ALC's microphones.")),
    "voices": (bool, True, Option(help="Look for a second voice in a recording, and one person under two ids.")),
    "noise": (
        Path | None,
        None,
        Option(metavar="DIR", help="Recordings to use in place of generated road noise."),
    ),
    "music": (Path | None, None, Option(metavar="DIR", help="Songs, for the conditions with music.")),
    "talk": (Path | None, None, Option(metavar="DIR", help="Other people's speech, for passengers and talk radio.")),
    "seed": (
        int,
        0,
        Option(metavar="N", min=0, max=2**32 - 1, help="Seeds everything that is drawn at random."),
    ),
    "jobs": (int | None, None, Option(metavar="N", help="Processes to use. [default: every core]")),
    "cluster": (str | None, None, Option(metavar="ADDRESS", help="A Dask scheduler to run on.")),
    "device": (str, "auto", Option(metavar="auto|cpu|cuda", help="Where networks train.")),
    "cache": (bool, True, Option(help="Keep a corpus's features on disk for the next run.")),
}
LABEL_OPTIONS = ("positive", "limit_permille", "breath_ratio", "columns", "tier", "microphone")
CABIN_OPTIONS = ("noise", "music", "talk", "seed")
COMPUTE_OPTIONS = ("jobs", "cluster", "cache")
STUDY_OPTIONS = (*LABEL_OPTIONS, *CABIN_OPTIONS, *COMPUTE_OPTIONS, "device")

Command = Callable[..., None]


def add_shared_options(*names: str) -> Callable[[Command], Command]:
    """Return a decorator that adds the shared options `names` to a command, which gets them as `**options`."""

    def decorate_command(command: Command) -> Command:
        *own_parameters, _ = inspect.signature(command).parameters.values()
        shared_parameters = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[value_type, option]
            )
            for name in names
            for value_type, default, option in [_SHARED_OPTIONS[name]]
        ]

        @functools.wraps(command)
        def run_command(**arguments: Any) -> None:
            if "columns" in names:
                arguments["columns"] = parse_key_value_pairs(
                    arguments["columns"], "--column as NAME=HEADING, such as path=Recording"
                )
            command(**arguments)

        run_command.__signature__ = inspect.Signature([*own_parameters, *shared_parameters])  # type: ignore[attr-defined]
        return run_command

    return decorate_command


def parse_traits(texts: list[str] | None) -> dict[str, Any]:
    """Return the values of `--trait` by name."""
    return parse_key_value_pairs(texts, "--trait as NAME=VALUE, such as sex=f")


def parse_key_value_pairs(texts: list[str] | None, expected_form: str) -> dict[str, str]:
    """Split each of `texts` at its first "="; `expected_form` describes the syntax in the error message."""
    if any("=" not in pair for pair in texts or ()):
        raise BadParameter(f"write {expected_form}")
    return dict(pair.split("=", 1) for pair in texts or ())
