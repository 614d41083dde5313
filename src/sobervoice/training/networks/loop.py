"""The training loop of every network, with early stopping on the dev speakers."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from sobervoice.audio.samples import Floats
from sobervoice.errors import SobervoiceError
from sobervoice.io.digests import derive_seed
from sobervoice.parallel import create_progress_bar
from sobervoice.training.networks.checkpoint import History, StateDict, load_checkpoint, save_checkpoint
from sobervoice.training.networks.examples import Epoch, Examples
from sobervoice.training.networks.network import Network
from sobervoice.training.networks.settings import LoopSettings
from sobervoice.training.networks.trainer import Trainer


def run_training_loop(
    trainer: Trainer,
    prepare_epoch: Callable[[int], Epoch],
    train_examples: Examples,
    dev_examples: Examples,
    settings: LoopSettings,
    seed: int,
    checkpoint_path: Path | None,
) -> History:
    """Train `trainer.network`, and leave it with the weights of its best epoch.

    An epoch's randomness depends only on `seed` and its number, so a run that resumes from `checkpoint_path` gives the
    same result as an uninterrupted one.

    Returns:
        A row for each epoch, counted from 1; `own_loss` is the auxiliary loss, and `kept` marks the best epoch. If the
        examples have base logits, those alone are epoch 0.
    """
    network = trainer.network
    history: History = []
    best_state: StateDict = {}
    if checkpoint_path and (checkpoint := load_checkpoint(checkpoint_path)):
        history, state_dicts = checkpoint
        best_state = state_dicts["best"]
        network.load_state_dict(state_dicts["latest"])
        trainer.load_optimizer_state(state_dicts["optimizer"])
    elif train_examples.base_logits is not None and dev_examples.base_logits is not None:
        train_loss = _compute_loss(train_examples.base_logits, train_examples)
        dev_metrics = _compute_dev_metrics(dev_examples.base_logits, dev_examples)
        history = [{"epoch": 0, "train_loss": train_loss, "own_loss": 0.0, **dev_metrics}]
        best_state = _copy_state(network)
    for epoch in range(int(history[-1]["epoch"]) if history else 0, settings.epochs):
        if history and epoch - _find_best_epoch(history) >= settings.patience:
            break
        batches = prepare_epoch(epoch)
        torch.manual_seed(derive_seed(seed, "epoch", epoch))
        with create_progress_bar() as progress_bar:
            tracked_batches = progress_bar.track(batches, description=f"Epoch {epoch + 1}")
            train_loss, auxiliary_loss = trainer.train_epoch(tracked_batches, epoch)
        dev_metrics = _compute_dev_metrics(trainer.score_examples(dev_examples), dev_examples)
        history.append({"epoch": epoch + 1, "train_loss": train_loss, "own_loss": auxiliary_loss, **dev_metrics})
        if _find_best_epoch(history) == epoch + 1:
            best_state = _copy_state(network)
        if checkpoint_path:
            optimizer = trainer.get_optimizer_state()
            save_checkpoint(checkpoint_path, history, latest=network.state_dict(), best=best_state, optimizer=optimizer)
    network.load_state_dict(best_state)
    best_epoch = _find_best_epoch(history)
    return [{**row, "kept": float(row["epoch"] == best_epoch)} for row in history]


def _copy_state(network: Network) -> StateDict:
    return {name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()}


def _compute_loss(logits: Floats, examples: Examples) -> float:
    losses = np.logaddexp(0, np.where(examples.labels, -logits, logits), dtype=np.float64)
    return float(np.average(losses, weights=examples.weights))


def _compute_dev_metrics(logits: Floats, examples: Examples) -> dict[str, float]:
    if not np.isfinite(logits).all():
        raise SobervoiceError("The network's training diverged; lower learning_rate in the recipe.")
    auc = float(roc_auc_score(examples.labels, logits, sample_weight=examples.weights))
    return {"dev_loss": _compute_loss(logits, examples), "dev_auc": round(100 * auc, 6)}


def _find_best_epoch(history: History) -> int:
    """Return the epoch with the highest dev AUC; calibration later corrects the offset and scale of its scores.

    To replace an epoch 0, its loss must be no higher, because with few speakers a higher AUC alone is often chance.
    """
    max_loss = history[0]["dev_loss"] if history[0]["epoch"] == 0 else math.inf
    eligible_rows = (row for row in history if row["dev_loss"] <= max_loss)
    return int(max(eligible_rows, key=lambda row: (row["dev_auc"], -row["dev_loss"]))["epoch"])
