"""The profile store: one file for each name, in a private directory that several processes may share."""

import logging
import secrets
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import platformdirs
from filelock import FileLock

from sobervoice.detection.profile import Profile
from sobervoice.errors import SobervoiceError
from sobervoice.io.files import PathLike
from sobervoice.io.locks import lock_file
from sobervoice.server.history import CheckInHistory
from sobervoice.server.limits import DEFAULT_HISTORY_DAYS, Limits, RequestError
from sobervoice.server.names import fold_name, is_valid_name, normalize_name, validate_name
from sobervoice.server.schemas import ProfileSummary
from sobervoice.server.summary_cache import SummaryCache, get_file_version

_PROFILE_SUFFIX = ".profile.json"  # No other file in the directory is ever listed or deleted.
_KEY_SUFFIX = ".token-key"
_KEY_BYTES = 32
_LOCK_STRIPE_COUNT = 64  # Names share lock files, so that no lock file discloses a deleted profile's name.
_LOCK_TIMEOUT_S = 120


class ProfileStore:
    """Stores profiles, their token keys and their check-in `history`.

    Readers take no lock, since files are replaced atomically.
    A `requested_name` is a name as the client sent it; a `name` is exactly that of a stored profile.
    """

    def __init__(self, directory: PathLike | None, limits: Limits, history_days: float = DEFAULT_HISTORY_DAYS) -> None:
        self.directory = Path(directory or platformdirs.user_data_path("sobervoice") / "profiles")
        self.history = CheckInHistory(self.directory / ".check-ins.sqlite3", history_days)
        self._limits = limits
        self._cache = SummaryCache(self.directory / ".summaries", self._get_path, self._summarize_profile)
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.directory).close()
        except OSError as error:
            message = f"Cannot write profiles to {self.directory} ({error.strerror})"
            if not self._list_names():
                raise SobervoiceError(f"{message}; choose another --profiles.") from error
            logging.getLogger(__name__).warning(f"{message}; the existing ones can be used, but not changed.")

    def list_summaries(self, like: str | None = None) -> list[ProfileSummary]:
        """Return the summaries of all profiles, or of those whose name is similar to `like`."""
        if like is None:
            return self._cache.list_summaries(self._list_names())
        return [self.get_summary(name) for name in self._find_similar_names(validate_name(like))]

    def get_summary(self, name: str) -> ProfileSummary:
        """Return the summary of the profile `name`."""
        return self._cache.get_entry(name).summary

    def find_name(self, requested_name: str) -> str | None:
        """Return the stored name for `requested_name`, or None."""
        # The directory listing decides, since a case-insensitive file system would open `Liv` for `liv`.
        stems, normalized_name = self._list_stems(), normalize_name(requested_name)
        if requested_name in stems:
            matches = [requested_name]
        else:
            matches = [stem for stem in stems if normalize_name(stem) == normalized_name]
        return next(filter(is_valid_name, matches), None)

    def resolve_name(self, requested_name: str) -> str:
        """Return the stored name for `requested_name`, or raise a 404."""
        if name := self.find_name(requested_name):
            return name
        hint = next((f"did you mean {name!r}?" for name in self._find_similar_names(requested_name)), "enrol first.")
        raise RequestError(404, f"There is no profile {validate_name(requested_name)!r}; {hint}")

    def load_profile(self, requested_name: str) -> Profile:
        """Return the profile `requested_name`, or raise a 404."""
        return self._read_profile(self.resolve_name(requested_name))

    def create_identity_check(self, name: str) -> Callable[[], None]:
        """Return a function that raises a 404 once any process has deleted or replaced the profile `name`.

        Adding or removing sittings is no replacement. A call costs one `stat` while the file is unchanged.
        """
        path, entry = self._get_path(name), self._cache.get_entry(name)

        def check_identity() -> None:
            nonlocal entry
            if get_file_version(path) != entry.version:
                current_entry = self._cache.get_entry(name)
                if not _is_revision(current_entry.summary, entry.summary):
                    raise RequestError(404, f"The profile {name!r} was deleted or replaced during this request.")
                entry = current_entry

        return check_identity

    def update_profile(
        self, requested_name: str, update: Callable[[Profile | None], Profile], *, extend: bool, replace: bool = False
    ) -> ProfileSummary:
        """Store the result of `update` under the profile's lock.

        Args:
            requested_name: The profile's name. It may exist already only with `extend` or `replace`.
            update: Returns the profile to store, given the profile to extend or None.
            extend: Pass an existing profile to `update`.
            replace: Discard an existing profile's sittings, but keep its tokens and check-ins.
        """
        with self._lock_profile(requested_name):
            name = self.find_name(requested_name)
            if name is None:
                self._check_new_name(requested_name)
                name, profile = normalize_name(requested_name), update(None)
                self._delete_related_data(name)  # A profile that was deleted manually leaves it behind.
            elif replace:
                profile = update(None)
                # Tokens and check-ins are bound to the creation time, which only a damaged profile lacks.
                profile = profile.model_copy(update={"created": self.get_summary(name).created or profile.created})
            elif extend:
                profile = update(self._read_profile(name))
            else:
                message = f"A profile {name!r} exists; add to it with extend=true, or start again with replace=true."
                raise RequestError(409, message, existing=name)
            return self.save_profile(name, profile)

    @contextmanager
    def lock_existing_profile(self, requested_name: str) -> Iterator[tuple[str, Profile]]:
        """Lock the profile `requested_name`, and yield its stored name and content, or raise a 404."""
        with self._lock_profile(self.resolve_name(requested_name)):
            name = self.resolve_name(requested_name)
            yield name, self._read_profile(name)

    def save_profile(self, name: str, profile: Profile) -> ProfileSummary:
        """Store `profile` as `name`, and return its summary. The caller must hold the profile's lock."""
        profile.save(self._get_path(name))
        summary = ProfileSummary.from_profile(name, profile)
        self._cache.store_summary(summary)
        return summary

    def delete_profile(self, requested_name: str) -> None:
        """Delete the profile `requested_name`, its token key and its check-ins."""
        with self._lock_profile(self.resolve_name(requested_name)):
            name = self.resolve_name(requested_name)
            self._delete_related_data(name)
            self._get_path(name).unlink()
            self._cache.discard_summary(name)

    def _delete_related_data(self, name: str) -> None:
        self.get_key_path(name).unlink(missing_ok=True)
        self.history.delete_profile(name)

    def get_key_path(self, name: str) -> Path:
        """Return the path of the key that signs the tokens of the profile `name`."""
        return self.directory / f"{name}{_KEY_SUFFIX}"

    def read_token_key(self, name: str) -> bytes | None:
        """Return the key that signs the tokens of the profile `name`, or None if it has none.

        A key ends with its profile's creation time, so it is invalid for a profile that replaced the file.
        """
        try:
            key = self.get_key_path(name).read_bytes()
        except FileNotFoundError:
            return None
        return key if self._get_key_suffix(name).startswith(key[_KEY_BYTES:]) else None  # Early keys have no suffix.

    def ensure_token_key(self, name: str) -> bytes:
        """Return the token key of the profile `name`, and create it if there is none."""
        with self._lock_profile(name):
            if not (key := self.read_token_key(self.resolve_name(name))):
                key = secrets.token_bytes(_KEY_BYTES) + self._get_key_suffix(name)
                self.get_key_path(name).touch(mode=0o600)
                self.get_key_path(name).write_bytes(key)
            return key

    def delete_token_key(self, requested_name: str) -> None:
        """Delete the token key of the profile `requested_name`, which revokes its tokens."""
        # No lock is needed, so a revocation does not wait for an enrolment.
        with _translate_os_errors():
            self.get_key_path(self.resolve_name(requested_name)).unlink(missing_ok=True)

    def _get_key_suffix(self, name: str) -> bytes:
        return (self.get_summary(name).created or "").encode()

    @contextmanager
    def _lock_profile(self, requested_name: str) -> Iterator[None]:
        """Exclude other servers' changes to any similar name, and the command's changes to this profile's file."""
        stripe = zlib.crc32(fold_name(requested_name).encode()) % _LOCK_STRIPE_COUNT
        with _translate_os_errors(), FileLock(self.directory / ".locks" / str(stripe), timeout=_LOCK_TIMEOUT_S):
            name = self.find_name(requested_name) or validate_name(requested_name)
            with lock_file(self._get_path(name), timeout_s=_LOCK_TIMEOUT_S):
                yield

    def _check_new_name(self, requested_name: str) -> None:
        name = validate_name(requested_name)
        if similar_names := self._find_similar_names(name):
            existing_name = similar_names[0]
            message = f"{name!r} is too similar to the profile {existing_name!r}; use that, or a more distinct name."
            raise RequestError(409, message, existing=existing_name)
        if len(self._list_names()) >= self._limits.profiles:
            raise RequestError(409, f"The limit of {self._limits.profiles} profiles is reached; delete one.")

    def _summarize_profile(self, name: str) -> ProfileSummary:
        try:
            return ProfileSummary.from_profile(name, self._read_profile(name))
        except SobervoiceError as error:
            return ProfileSummary(name=name, problem=str(error))

    def _read_profile(self, name: str) -> Profile:
        path = self._get_path(name)
        try:
            return Profile.load(path)
        except SobervoiceError as error:
            raise SobervoiceError(str(error).replace(str(path), name)) from error  # Clients must not see the path.

    def _find_similar_names(self, requested_name: str) -> list[str]:
        """Return the stored names with the same folded form, with an exact match first."""
        folded_name = fold_name(requested_name)
        similar_names = [name for name in self._list_names() if fold_name(name) == folded_name]
        return sorted(similar_names, key=lambda name: name != requested_name)

    def _list_names(self) -> list[str]:
        return sorted(filter(is_valid_name, self._list_stems()), key=str.casefold)

    def _list_stems(self) -> list[str]:
        file_names = glob(f"*{_PROFILE_SUFFIX}", root_dir=self.directory)  # noqa: PTH207 (faster than Path.glob)
        return [file_name.removesuffix(_PROFILE_SUFFIX) for file_name in file_names]

    def _get_path(self, name: str) -> Path:
        return self.directory / f"{name}{_PROFILE_SUFFIX}"


def _is_revision(current: ProfileSummary, previous: ProfileSummary) -> bool:
    """Return whether `current` results from adding sittings to `previous` or removing some."""
    shares_sitting = any(sitting in previous.sittings for sitting in current.sittings)
    return current.created == previous.created and shares_sitting and current.sittings != previous.sittings


@contextmanager
def _translate_os_errors() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise RequestError(503, "Another change to this profile is in progress; try again soon.") from error
    except OSError as error:
        raise RequestError(507, f"The server cannot write its profiles ({error.strerror}).") from error
