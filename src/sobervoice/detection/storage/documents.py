"""Versioned, checksummed JSON documents, in which detectors and profiles are stored."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sobervoice.errors import SavedFileError
from sobervoice.io.digests import hash_values

type Migration = Callable[[dict[str, Any]], dict[str, Any]]

_MAX_DOCUMENT_BYTES = 256 * 2**20


class StoredModel(BaseModel):
    """An immutable part of a stored document, validated on loading.

    A field's name is its key in the file. To rename a field, keep its key with `serialize_as`.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )


def serialize_as(key: str) -> Any:
    """Return the `Annotated` metadata that stores a field under `key`."""
    return Field(validation_alias=key, serialization_alias=key)


def serialize_document(document: BaseModel) -> str:
    """Return `document` as JSON with a checksum, since one changed digit in a threshold would go unnoticed."""
    content = document.model_dump(mode="json")
    return json.dumps(content | {"checksum": hash_values(content)}, indent=1, allow_nan=False)


def read_document[Document: BaseModel](
    path: Path, schema: type[Document], command: str, migrations: Sequence[Migration]
) -> Document:
    """Read, verify and migrate the document at `path`.

    Args:
        path: The JSON file.
        schema: Its model. The defaults of the fields `format` and `version` are what this release writes.
        command: The command that writes such documents, for error messages.
        migrations: The steps from format 1 to format 2, from 2 to 3, and so on.

    Raises:
        SavedFileError: If the file is missing, damaged, of another kind or from a newer release.
    """
    format_name, current_version = (schema.model_fields[field].default for field in ("format", "version"))
    remedy = f"restore it, or make it again with `sobervoice {command}`"
    try:
        with path.open("rb") as file:
            document = json.loads(file.read(_MAX_DOCUMENT_BYTES))
        if not isinstance(document, dict) or document.get("format") != format_name:
            raise SavedFileError(f"{path}: not a {format_name}; make one with `sobervoice {command}`.")
        if (version := document["version"]) > current_version:
            raise SavedFileError(f"{path}: made by a newer sobervoice (format {version}); upgrade to open it.")
        if document.pop("checksum", None) != hash_values(document):
            raise SavedFileError(f"{path}: damaged or edited (its checksum does not match); {remedy}.")
        for migrate in migrations[version - 1 :]:
            document = migrate(document)
        return schema.model_validate(document | {"version": current_version})
    except OSError as error:
        raise SavedFileError(
            f"{path}: no {format_name} can be read there ({error.strerror}); give what `sobervoice {command}` wrote."
        ) from error
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise SavedFileError(f"{path}: damaged ({field} is missing or wrong); {remedy}.") from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise SavedFileError(f"{path}: damaged, or not a {format_name}; {remedy}.") from error
