"""The `serve` command."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

import sobervoice
from sobervoice.cli import options as shared
from sobervoice.cli.detect import FalseAlarms, VerifySpeaker
from sobervoice.server.limits import DEFAULT_HISTORY_DAYS

commands = Typer()


@commands.command()
def serve(
    detector: shared.Detector = None,
    false_alarms: FalseAlarms = None,
    verify_speaker: VerifySpeaker = True,
    port: Annotated[int, Option(metavar="N")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[str | None, Option(metavar="SECRET", help="Safer in SOBERVOICE_TOKEN.")] = None,
    profiles: Annotated[Path | None, Option(metavar="DIR", help="The profile directory.")] = None,
    workers: Annotated[int, Option(metavar="N", min=1, help="Worker processes; use one for each core.")] = 1,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="ORIGIN", help="Let pages of this site call the server. Repeatable.")
    ] = None,
    history_days: Annotated[
        int, Option(metavar="N", min=0, help="Keep check-ins, and detect their replays, for this many days.")
    ] = DEFAULT_HISTORY_DAYS,
) -> None:
    """Serve the page, the HTTP API and the WebSocket stream."""
    sobervoice.serve(
        detector,
        host=host,
        port=port,
        token=token,
        profiles=profiles,
        workers=workers,
        false_alarms=false_alarms,
        verify_speaker=verify_speaker,
        allow_origin=allow_origin or (),
        history_days=history_days,
    )
