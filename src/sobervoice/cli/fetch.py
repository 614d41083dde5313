"""Define the `fetch` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from sobervoice.cli.printing import print_stdout

commands = Typer()


@commands.command()
def fetch(
    directory: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Default: SOBERVOICE_MODELS, or the cache.")
    ] = None,
    encoder: Annotated[bool, Option("--encoder", help="Also the `encoder` recipe's model (57 MB).")] = False,
) -> None:
    """Download or verify the speaker verification model (2 MB), for use offline."""
    from sobervoice.features import voiceprint

    print_stdout(f"Ready: {voiceprint.ensure_voiceprint_graph(directory)}")
    if encoder:
        from sobervoice.features.encoder import ensure_encoder_graph

        print_stdout(f"Ready: {ensure_encoder_graph(directory=directory)}")
    if directory:
        print_stdout("Set SOBERVOICE_MODELS to that directory, or to a copy of it, which may be read-only.")
