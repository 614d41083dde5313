"""Save and restore the state of a training run, as safetensors data followed by a checksum."""

import json
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from sobervoice.io.digests import append_checksum, strip_checksum
from sobervoice.io.files import get_private_cache_directory, write_atomically

type History = list[dict[str, float]]
type StateDict = Mapping[str, Tensor]

_MAX_AGE_S = 30 * 24 * 3600
_HISTORY_KEY = "history"


def get_checkpoint_path(key: str) -> Path:
    """Return the path of the checkpoint with the digest `key`, and delete checkpoints that are over 30 days old."""
    directory = get_private_cache_directory("checkpoints")
    for path in filter(Path.is_file, directory.iterdir()):
        with suppress(FileNotFoundError):  # A concurrent run may delete its checkpoint at any time.
            if time.time() - path.stat().st_mtime > _MAX_AGE_S:
                path.unlink()
    return directory / f"{key}.checkpoint"


def save_checkpoint(path: Path, history: History, **state_dicts: StateDict) -> None:
    """Write `history` and each of the named `state_dicts` to `path` atomically."""
    tensors = {
        f"{prefix}:{name}": tensor.cpu().contiguous()
        for prefix, state_dict in state_dicts.items()
        for name, tensor in state_dict.items()
    }
    tensors[_HISTORY_KEY] = torch.frombuffer(bytearray(json.dumps(history), "ascii"), dtype=torch.uint8)
    with write_atomically(path) as staging_path:
        staging_path.write_bytes(append_checksum(safetensors.torch.save(tensors)))


def load_checkpoint(path: Path) -> tuple[History, Mapping[str, StateDict]] | None:
    """Return the history and the state dicts saved at `path`, or None if the file is missing or corrupt."""
    try:
        content = strip_checksum(path.read_bytes())
    except OSError:
        return None
    if not content:
        return None
    tensors = safetensors.torch.load(content)
    history = json.loads(tensors.pop(_HISTORY_KEY).numpy().tobytes())
    state_dicts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        prefix, name = key.split(":", 1)
        state_dicts[prefix][name] = tensor
    return history, state_dicts
