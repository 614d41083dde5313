"""Choose the utterances that a recipe trains on, their conditions and their weights."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sobervoice.audio.samples import Floats
from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.cabin.clip import Clip
from sobervoice.data.cabin.conditions import CLEAN, ROOM_CONDITIONS
from sobervoice.data.corpus.splits import Partition
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.io.digests import derive_seed
from sobervoice.training.protocol import TrainingSet
from sobervoice.training.recipes import TrainingConfig

_MIN_MATCHED_SHARE = 0.25  # Prompts are not balanced if that would keep less of the corpus.


def list_training_conditions(config: TrainingConfig, cabin: Cabin) -> Sequence[str]:
    """Return the names of the conditions that `config` selects from those that `cabin` can generate."""
    conditions = {"clean": (CLEAN,), "road": cabin.road_conditions, "all": cabin.conditions}[config.conditions]
    return (*conditions, *(ROOM_CONDITIONS if config.rooms else ()))


def build_training_set(config: TrainingConfig, partition: Partition, cabin: Cabin) -> tuple[TrainingSet, list[str]]:
    """Return the clips of `partition.train` in the conditions of `config`, and notes for the user."""
    weights, notes = _compute_utterance_weights(partition, config.balance_prompts)
    utterances = [utterance for utterance, weight in zip(partition.train, weights, strict=True) if weight]
    weights = weights[weights > 0]
    conditions = list_training_conditions(config, cabin)
    copy_count = min(config.copies, len(conditions))
    if config.max_clips:
        copy_count = max(1, min(copy_count, config.max_clips // len(utterances)))

    def draw_epoch_clips(epoch: int) -> list[Clip]:
        assignments = _assign_conditions(utterances, conditions, copy_count, (cabin.seed, epoch))
        return [
            cabin.draw_clip(utterance, condition, partition.groups[utterance.speaker], epoch)
            for utterance, assigned_conditions in zip(utterances, assignments, strict=True)
            for condition in assigned_conditions
        ]

    training_set = TrainingSet(
        clips=draw_epoch_clips(0),
        labels=np.repeat([bool(utterance.positive) for utterance in utterances], copy_count),
        groups=np.repeat([partition.groups[utterance.speaker] for utterance in utterances], copy_count),
        weights=np.repeat(weights / weights.mean(), copy_count),
        draw_epoch_clips=draw_epoch_clips,
        seed=cabin.seed,
    )
    return training_set, notes


def _assign_conditions(
    utterances: Sequence[Utterance], conditions: Sequence[str], copy_count: int, seed: object
) -> list[list[str]]:
    """Return `copy_count` evenly spaced `conditions` for each utterance, stratified by class.

    An utterance's first condition comes from a hash of its id, unless that condition's quota is used up. Most mixes
    are therefore the same in every fold, and their features are cached.
    """
    condition_count = len(conditions)
    hashes = [derive_seed(seed, utterance.id) for utterance in utterances]
    order = sorted(range(len(utterances)), key=hashes.__getitem__)
    first_conditions = [0] * len(utterances)
    assigned_count = 0
    for label in (False, True):
        class_indices = [index for index in order if bool(utterances[index].positive) == label]
        quotas = Counter((assigned_count + offset) % condition_count for offset in range(len(class_indices)))
        assigned_count += len(class_indices)
        for index in class_indices:
            preferred = hashes[index] % condition_count
            first_conditions[index] = preferred if quotas[preferred] else quotas.most_common(1)[0][0]
            quotas[first_conditions[index]] -= 1
    offsets = [copy_index * condition_count // copy_count for copy_index in range(copy_count)]
    return [sorted(conditions[(first + offset) % condition_count] for offset in offsets) for first in first_conditions]


def _compute_utterance_weights(partition: Partition, balance_prompts: bool) -> tuple[Floats, list[str]]:
    """Return a weight for each of `partition.train`, which is 0 for an excluded one, and notes for the user."""
    utterances = partition.train
    class_weights = _balance_classes(utterances, [None] * len(utterances))
    if not balance_prompts:
        return class_weights, []
    prompt_weights = _balance_classes(utterances, [utterance.prompt for utterance in utterances])
    matched = [utterance for utterance, weight in zip(utterances, prompt_weights, strict=True) if weight]
    group_labels = {(partition.groups[utterance.speaker], utterance.positive) for utterance in matched}
    has_both_classes_in_every_group = len(group_labels) >= 2 * len(set(partition.groups.values()))
    if len(matched) < _MIN_MATCHED_SHARE * len(utterances) or not has_both_classes_in_every_group:
        note = "Too few prompts occur in both classes to match them, so the words may give the label away."
        return class_weights, [note]
    if len(matched) < len(utterances):
        return prompt_weights, ["Prompts that occur in only one class were left out of training."]
    return prompt_weights, []


def _balance_classes(utterances: Sequence[Utterance], strata: Sequence[str | None]) -> Floats:
    """Return weights under which both classes have equal totals in each stratum; 0 in a stratum with one class."""
    keys = [(stratum, bool(utterance.positive)) for stratum, utterance in zip(strata, utterances, strict=True)]
    counts = Counter(keys)
    same_class_counts = np.array([counts[key] for key in keys])
    other_class_counts = np.array([counts[stratum, not label] for stratum, label in keys])
    weights: Floats = other_class_counts / (other_class_counts + same_class_counts)
    return weights
