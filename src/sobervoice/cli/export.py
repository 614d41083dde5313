"""The `export` command."""

from typing import Annotated

from typer import Argument, Typer

import sobervoice
from sobervoice.cli import options as shared
from sobervoice.cli.detect import FalseAlarms, VerifySpeaker
from sobervoice.cli.printing import print_stdout

commands = Typer()


@commands.command()
def export(
    detector: Annotated[str, Argument(metavar="DETECTOR", help="The directory that `train` wrote, or `builtin`.")],
    out: shared.OutputDirectory,
    false_alarms: FalseAlarms = None,
    verify_speaker: VerifySpeaker = True,
) -> None:
    """Write a detector as ONNX, for use outside Python."""
    output_directory = sobervoice.export(detector, out, false_alarms=false_alarms, verify_speaker=verify_speaker)
    print_stdout(f"Wrote {output_directory}; formulas.md there gives the steps from audio to a verdict.")
