"""The learner of recipes whose `model.kind` is `finetune`. Importing it does not load PyTorch."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from sobervoice.data.corpus.splits import DEV_GROUP
from sobervoice.errors import require_extra
from sobervoice.features.encoder import DEFAULT_ENCODER
from sobervoice.models.finetuned import FinetunedModel
from sobervoice.models.linear import LinearModel
from sobervoice.models.network import NetworkModel
from sobervoice.parallel import ComputeConfig
from sobervoice.training.networks.front_ends import VOICE
from sobervoice.training.networks.settings import LoopSettings
from sobervoice.training.protocol import FitResult, TrainingSet
from sobervoice.training.recipes import load_recipe

if TYPE_CHECKING:
    from sobervoice.training.networks.network import Network
    from sobervoice.training.networks.store import SignalStore


class FinetuneLearner(LoopSettings):
    """The `encoder` recipe's model, plus a fine-tuned copy of the encoder that corrects its scores.

    Attributes:
        encoder: A Hugging Face model id or a directory.
        layers: The number of leading layers that are fine-tuned.
        encoder_learning_rate: Adam's initial learning rate for the encoder's weights.
        anchor: The weight in the loss of the mean squared correction, in logits.
    """

    encoder: str = DEFAULT_ENCODER
    layers: int = Field(4, ge=1)
    encoder_learning_rate: float = Field(1e-5, gt=0, le=1)
    anchor: float = Field(0.05, ge=0)
    pooling: Literal["max", "mean"] = "mean"
    learning_rate: float = Field(1e-4, gt=0, le=1)
    decay: float = Field(0.8, gt=0, le=1)
    epochs: int = Field(10, ge=1)
    patience: int = Field(3, ge=1)

    def fit(self, training_set: TrainingSet, compute: ComputeConfig, scratch_directory: Path) -> FitResult:
        """Fit the frozen model and then its correction. If no epoch improves on the frozen model, return that alone."""
        require_extra("neural", "Fine-tuning an encoder")
        from sklearn.linear_model import LogisticRegression

        from sobervoice.training.encoders import load_encoder
        from sobervoice.training.networks.fitting import fit_network
        from sobervoice.training.networks.tuned_encoder import TunedEncoder

        encoder = load_encoder(self.encoder, self.layers)  # Load it first, so that a wrong name fails at once.
        frozen_learner = load_recipe("encoder").with_model(encoder=self.encoder).build_learner()
        frozen = frozen_learner.fit(training_set, compute, scratch_directory)
        # These scores are out of fold, so the correction is trained on the errors made on unseen speakers.
        raw_scores = np.array([outputs["raw"] for outputs in frozen.outputs])
        is_train = training_set.groups != DEV_GROUP
        regression = LogisticRegression().fit(
            raw_scores[is_train, None], training_set.labels[is_train], training_set.weights[is_train]
        )
        slope, offset = regression.coef_.item(), regression.intercept_.item()

        def build_network(_store: SignalStore, _sample_count: int, trait_size: int) -> Network:
            return TunedEncoder(encoder, self.encoder, trait_size, self.encoder_learning_rate, self.anchor)

        base_logits = slope * raw_scores + offset
        tuned = fit_network(
            build_network, self, VOICE, training_set, compute, scratch_directory, base_logits=base_logits
        )
        if tuned.history[0]["kept"]:
            return replace(frozen, history=tuned.history, checkpoint=tuned.checkpoint)
        assert isinstance(frozen.model, LinearModel) and isinstance(tuned.model, NetworkModel)
        model = FinetunedModel(frozen.model, slope, offset, tuned.model)
        outputs = [
            model.combine_outputs(frozen.outputs[index], correction)
            for index, correction in zip(tuned.held_out_indices, tuned.outputs, strict=True)
        ]
        return replace(tuned, model=model, outputs=outputs)
