"""The public function `sobervoice.serve`."""

import logging
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ
from sobervoice.detection.detector import Detector
from sobervoice.errors import SobervoiceError, require_extra
from sobervoice.features.voiceprint import compute_voiceprint
from sobervoice.io.files import PathLike
from sobervoice.server.limits import DEFAULT_HISTORY_DAYS

if TYPE_CHECKING:
    from fastapi import FastAPI


def serve(
    detector: Detector | PathLike | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    profiles: PathLike | None = None,
    workers: int = 1,
    false_alarms: float | None = None,
    verify_speaker: bool = True,
    allow_origin: str | Sequence[str] = (),
    history_days: float = DEFAULT_HISTORY_DAYS,
) -> None:
    """Serve the page and the API until interrupted.

    Args:
        detector: A detector or its directory. Defaults to the built-in one.
        host: The address to listen on. Any but loopback requires a `token`.
        port: The port to listen on; 0 selects a free one. The URL is printed.
        token: The bearer token that clients must send. Defaults to `SOBERVOICE_TOKEN`.
        profiles: The profile directory. Defaults to `sobervoice/profiles` in the user's data directory.
        workers: The number of processes. With more than one, call this under `if __name__ == "__main__":`.
        false_alarms: The fraction of negative cases that may get `signs`. Defaults to the detector's budget.
        verify_speaker: False skips speaker verification, and so needs no speaker model.
        allow_origin: The origins of other sites whose pages may call the server, such as "https://app.example.com".
        history_days: How long check-ins are kept. Replays are detected only within this period.

    >>> serve(port=8000, workers=2)  # doctest: +SKIP
    """
    require_extra("serve", "serve")
    from sobervoice.server.hosting import resolve_token, run_server

    if workers < 1:
        raise SobervoiceError(f"--workers={workers} must be at least 1.")
    token = resolve_token(token, host)
    loaded_detector = Detector.of(detector, false_alarms, verify_speaker=verify_speaker)
    options = {"token": token, "profiles": profiles, "allow_origin": allow_origin, "history_days": history_days}
    run_server(partial(_create_preloaded_app, loaded_detector, **options), host=host, port=port, workers=workers)


def _create_preloaded_app(detector: Detector, **options: Any) -> FastAPI:
    """Create the application, and download and load its models so that the first request is not delayed."""
    from sobervoice.server.app import create_app

    app = create_app(detector, **options)
    with files("sobervoice.workflows").joinpath("demo_corpus/voice01/day1-01.opus").open("rb") as clip:
        samples = load_audio(clip)  # type: ignore[arg-type]
    detector.detect(samples, RATE_HZ)
    try:
        if detector.verify_speaker:
            compute_voiceprint(samples)
    except SobervoiceError as error:
        logging.getLogger(__name__).warning(f"Profiles cannot be used yet. {error}")
    return app
