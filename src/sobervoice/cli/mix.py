"""Define the command `sobervoice mix`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import sobervoice
from sobervoice.cli import options as shared
from sobervoice.cli.options import CABIN_OPTIONS, add_shared_options
from sobervoice.cli.printing import print_stderr, print_stdout

commands = Typer()


@commands.command()
@add_shared_options(*CABIN_OPTIONS)
def mix(
    audio: Annotated[Path, Argument(metavar="AUDIO", help="A recording of speech.")],
    condition: Annotated[
        str, Option(metavar="NAME", help="Such as highway, office, city+radio10 or cobble+music10+passenger.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="A .wav, .flac, .opus or .mp3 file.")],
    levels: shared.Levels = "paper",
    channel: Annotated[int | None, Option(metavar="N", min=1, help="The channel to use; 1 is the left.")] = None,
    **options: Any,
) -> None:
    """Add road noise, music, reverberation or other speakers to a recording, for listening."""
    notes: list[str] = []
    sobervoice.mix(audio, condition=condition, out=out, levels=levels, channel=channel, notes=notes, **options)
    for note in notes:
        print_stderr(note)
    print_stdout(f"Wrote {out}")
