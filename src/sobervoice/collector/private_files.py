"""Write files that only their owner can read."""

from pathlib import Path

from sobervoice.io.files import report_write_errors, write_atomically


def write_private_file(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically and durably, with mode 600. Missing parents are created with mode 700."""
    with report_write_errors(path):
        for directory in reversed(path.parents):
            if not directory.exists():
                directory.mkdir(mode=0o700)
    with write_atomically(path, durable=True) as staging_path:
        staging_path.touch(0o600)
        staging_path.write_bytes(content)
