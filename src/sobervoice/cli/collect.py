"""Define the command `sobervoice collect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import sobervoice

commands = Typer()


@commands.command()
def collect(
    directory: Annotated[Path, Argument(metavar="DIR", help="A new or empty directory, or a study to resume.")],
    prompts: Annotated[Path | None, Option(metavar="FILE", help="Custom prompts, one per line.")] = None,
    consent: Annotated[Path | None, Option(metavar="FILE", help="A custom consent text.")] = None,
    port: Annotated[int, Option(metavar="N", help="0 selects a free port.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any address but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[str | None, Option(metavar="SECRET", help="Safer in SOBERVOICE_TOKEN.")] = None,
) -> None:
    """Record a study in the browser. This command keeps audio, in DIR."""
    sobervoice.collect(directory, prompts=prompts, consent=consent, host=host, port=port, token=token)
