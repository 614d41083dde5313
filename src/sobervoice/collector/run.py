"""Start the server that records a study."""

from sobervoice.errors import require_extra
from sobervoice.io.files import PathLike


def collect(
    folder: PathLike,
    *,
    prompts: PathLike | None = None,
    consent: PathLike | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
) -> None:
    """Serve the page that records a study, until interrupted. It stores audio in `folder`.

    Args:
        folder: A new or empty directory, or a study to resume. Its `manifest.csv` is the corpus.
        prompts: A text file with one prompt per line. Its content is stored with the study.
        consent: A text file with the consent text. Its content is stored with the study.
        host: The address to listen on. Any address but loopback needs a `token`.
        port: The TCP port; 0 selects a free one.
        token: The secret that the page asks for. It may also come from `SOBERVOICE_TOKEN`.

    Example:
        >>> import sobervoice
        >>> sobervoice.collect("study", port=8001)  # doctest: +SKIP
    """
    require_extra("serve", "collect")
    from sobervoice.collector.app import create_app
    from sobervoice.collector.storage import open_study
    from sobervoice.server.hosting import resolve_token, run_server

    token = resolve_token(token, host)
    with open_study(folder, prompts=prompts, consent=consent) as study:
        participants = study.load_participants()
        print(f"This command keeps audio, in {study.directory} (participants so far: {len(participants)}).")
        codes_with_old_prompts = [
            participant.code
            for participant in participants
            if participant.prompts != study.protocol.get_prompts(participant.language)
        ]
        if codes_with_old_prompts:
            print(f"These participants keep the prompts with which they began: {', '.join(codes_with_old_prompts)}.")
        for notice in study.check_manifest():
            print(notice)
        run_server(lambda: create_app(study, token=token), host=host, port=port, log_requests=False)
