"""Fit a network to a training set, export it, and score the dev speakers with the exported graph."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import xxhash

from sobervoice.audio.samples import Floats
from sobervoice.data.cabin.clip import Clip
from sobervoice.data.corpus.splits import DEV_GROUP
from sobervoice.io.digests import derive_seed, hash_values
from sobervoice.io.onnx_session import OnnxGraph
from sobervoice.models.network import GRAPH_FILE, NetworkMetadata, NetworkModel
from sobervoice.models.traits import TraitEncoder
from sobervoice.parallel import ComputeConfig
from sobervoice.training.extract import map_clips
from sobervoice.training.networks.checkpoint import get_checkpoint_path
from sobervoice.training.networks.device import use_training_device
from sobervoice.training.networks.examples import AugmentedClasses, Epoch, Examples, plan_epoch
from sobervoice.training.networks.front_ends import VOICE, FrontEnd
from sobervoice.training.networks.graph import write_graph
from sobervoice.training.networks.loop import run_training_loop
from sobervoice.training.networks.network import Network
from sobervoice.training.networks.settings import LoopSettings
from sobervoice.training.networks.store import Indices, SignalStore
from sobervoice.training.networks.trainer import Trainer
from sobervoice.training.networks.windows import select_window_s
from sobervoice.training.protocol import FitResult, TrainingSet

_CHECKPOINT_VERSION = 3  # Increment it when the loop or a tensor's name changes, so that old checkpoints are ignored.


def fit_network(
    build_network: Callable[[SignalStore, int, int], Network],
    settings: LoopSettings,
    front_end: FrontEnd,
    training_set: TrainingSet,
    compute: ComputeConfig,
    scratch_directory: Path,
    *,
    augmented: AugmentedClasses = None,
    base_logits: Floats | None = None,
) -> FitResult:
    """Train a network on the train groups of `training_set`, and hold out the dev group.

    Args:
        build_network: Creates the network from the training signals, the steps per window and the trait vector's size.
        settings: The settings of the training loop.
        front_end: The transform from audio to the network's input.
        training_set: The clips and their labels.
        compute: The processes and device to use. Its `cache` also enables checkpoints.
        scratch_directory: Receives the temporary signals, and the ONNX graph that the returned model reads.
        augmented: The classes whose windows are augmented.
        base_logits: Another model's logit for each clip, to which the network learns a correction.
    """
    is_dev = training_set.groups == DEV_GROUP
    train_indices, dev_indices = np.flatnonzero(~is_dev), np.flatnonzero(is_dev)
    train_clips = _select_clips(training_set.clips, train_indices)
    dev_clips = _select_clips(training_set.clips, dev_indices)
    trait_encoder = TraitEncoder.fit(settings.traits, [clip.utterance.traits for clip in train_clips])
    traits = np.stack([trait_encoder.encode(clip.utterance.traits) for clip in training_set.clips])
    graph_path, seed = scratch_directory / GRAPH_FILE, training_set.seed

    with use_training_device(compute) as device:
        train_store = SignalStore.from_clips(scratch_directory / "train.signals", train_clips, front_end, compute)
        dev_store = SignalStore.from_clips(scratch_directory / "dev.signals", dev_clips, front_end, compute)
        window_s = settings.window_s or select_window_s(train_store.lengths / front_end.steps_per_s)
        window_steps = round(window_s * front_end.steps_per_s)

        def build_examples(store: SignalStore, indices: Indices) -> Examples:
            logits = None if base_logits is None else base_logits[indices].astype(np.float32)
            labels, weights = training_set.labels[indices], training_set.weights[indices]
            return Examples(store, window_steps, labels, weights, traits[indices], logits)

        train_examples = build_examples(train_store, train_indices)
        dev_examples = build_examples(dev_store, dev_indices)
        stored_mix_keys = _list_mix_keys(train_clips)

        def prepare_epoch(epoch: int) -> Epoch:
            """Plan `epoch`, and first rewrite the training signals if it has new cabin noise."""
            nonlocal stored_mix_keys, train_examples
            clips = _select_clips(training_set.draw_epoch_clips(epoch), train_indices)
            if (mix_keys := _list_mix_keys(clips)) != stored_mix_keys:
                store = SignalStore.from_clips(train_store.path, clips, front_end, compute)
                stored_mix_keys, train_examples = mix_keys, replace(train_examples, store=store)
            return plan_epoch(train_examples, settings, augmented, seed, epoch)

        torch.manual_seed(derive_seed(seed, "weights"))
        network = build_network(train_store, window_steps, trait_encoder.size)
        key = _compute_checkpoint_key(network, settings, seed, stored_mix_keys, train_examples, dev_examples)
        checkpoint_path = get_checkpoint_path(key) if compute.cache else None
        trainer = Trainer(network, settings, device)
        history = run_training_loop(
            trainer, prepare_epoch, train_examples, dev_examples, settings, seed, checkpoint_path
        )
        train_store.path.unlink()
        dev_store.path.unlink()
        write_graph(network.cpu(), front_end, window_steps, settings.pooling, trait_encoder.size, graph_path)

    metadata = NetworkMetadata(
        uses_voice_front_end=front_end == VOICE,
        window_s=window_s,
        pooling=settings.pooling,
        traits=trait_encoder,
        has_graded_bac=len({clip.utterance.bac_permille for clip in dev_clips} - {None}) > 2,
    )
    model = NetworkModel(OnnxGraph.read_file(graph_path), metadata)
    outputs = list(map_clips(model.predict, dev_clips, compute, "Scoring dev speakers"))
    return FitResult(model, dev_indices, outputs, [{**row, "window_s": window_s} for row in history], checkpoint_path)


def _select_clips(clips: Sequence[Clip], indices: Indices) -> list[Clip]:
    return [clips[index] for index in indices.tolist()]


def _list_mix_keys(clips: Sequence[Clip]) -> list[str | None]:
    return [clip.mix.key if clip.mix else None for clip in clips]


def _compute_checkpoint_key(
    network: Network, settings: LoopSettings, seed: int, mix_keys: list[str | None], *splits: Examples
) -> str:
    """Hash every input that affects the result. The initial weights identify a pretrained encoder."""
    arrays = [tensor.numpy() for tensor in network.state_dict().values()]
    arrays += [array for examples in splits for array in (examples.labels, examples.weights, examples.traits)]
    arrays += [examples.base_logits for examples in splits if examples.base_logits is not None]
    array_digests = [xxhash.xxh3_128_hexdigest(array.tobytes()) for array in arrays]
    signal_digests = [examples.store.digest for examples in splits]
    settings_values = settings.model_dump(mode="json")
    return hash_values(_CHECKPOINT_VERSION, settings_values, seed, mix_keys, array_digests, signal_digests)
