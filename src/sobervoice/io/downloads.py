"""Read byte ranges of a model's files on the Hugging Face hub, and verify the files in its local cache."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from logging import ERROR
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from sobervoice.errors import SobervoiceError

if TYPE_CHECKING:
    from huggingface_hub import HfFileSystem

_LOOKUP_RETRY_DELAYS_S = (1, 2, 4, 8)
_MAX_TIMEOUT_S = 86_400


class DownloadError(SobervoiceError):
    """A file could not be downloaded. The message is the cause alone; the caller adds the remedy."""


@contextmanager
def open_hub_file(repository: str, revision: str, filename: str) -> Iterator[BinaryIO]:
    """Open a file on the hub for seeking and reading. Each `read` downloads exactly its bytes, with retries.

    Args:
        repository: The model's `owner/name`.
        revision: A commit, tag or branch.
        filename: The file's path in the repository.

    Raises:
        FileNotFoundError: The repository, revision or file does not exist, or the token gives no access to it.
        DownloadError: The hub is unreachable, or a request still fails after the retries.
    """
    if repository.count("/") != 1:
        raise FileNotFoundError("neither a directory nor owner/name")
    # huggingface_hub reads its environment variables only once, on import.
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise DownloadError("HF_HUB_OFFLINE is set")
    from httpx2 import HTTPError
    from huggingface_hub import HfFileSystem, logging
    from huggingface_hub.errors import GatedRepoError, HfUriError

    limit_hub_timeouts()
    filesystem = HfFileSystem(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None, skip_instance_cache=True)
    verbosity = logging.get_verbosity()
    logging.set_verbosity(ERROR)  # Each retry would log two warnings.
    try:
        _look_up_repository(filesystem, repository, revision)
        with filesystem.open(f"{repository}/{filename}", revision=revision, cache_type="none") as file:
            yield file
    except FileNotFoundError:
        raise
    except HfUriError as error:
        raise FileNotFoundError("not a valid repository name") from error
    except GatedRepoError as error:
        raise DownloadError("the model is gated; set HF_TOKEN to a token that has access") from error
    except (HTTPError, OSError) as error:
        raise DownloadError(str(error).strip().partition("\n")[0] or type(error).__name__) from error
    finally:
        logging.set_verbosity(verbosity)


def limit_hub_timeouts() -> None:
    """Cap huggingface_hub's timeouts at a day. Some mirrors ask for decades, which overflow its HTTP client's poll."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_S)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_S)


def _look_up_repository(filesystem: HfFileSystem, repository: str, revision: str) -> None:
    """Retry the one request that huggingface_hub does not. A failure to connect is raised at once, as when offline."""
    from httpx2 import ReadError, ReadTimeout, RemoteProtocolError
    from huggingface_hub.errors import HfHubHTTPError

    for delay_s in _LOOKUP_RETRY_DELAYS_S:
        try:
            filesystem.resolve_path(repository, revision=revision)
            return
        except HfHubHTTPError as error:
            if not (error.response.is_server_error or error.response.status_code == 429):
                raise
        except ReadError, ReadTimeout, RemoteProtocolError:
            pass
        time.sleep(delay_s)


def has_corrupt_hub_files(repository: str, revision: str) -> bool:
    """Return whether a file that transformers cached for this model has changed since it was downloaded.

    In huggingface_hub's cache, each file is a link to a blob that is named by its SHA-256 or its Git object id.
    """
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.utils.sha import git_hash

    config_path = try_to_load_from_cache(repository, "config.json", revision=revision)
    if not isinstance(config_path, str):
        return False
    for path in Path(config_path).parent.iterdir():
        blob_name = path.readlink().name if path.is_symlink() and path.is_file() else ""
        if len(blob_name) == 40 and git_hash(path.read_bytes()) != blob_name:
            return True
        if len(blob_name) == 64:
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != blob_name:
                    return True
    return False
