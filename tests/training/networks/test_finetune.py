"""Test the `finetune` learner with tiny, randomly initialized encoders."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from sklearn.metrics import roc_auc_score

from sobervoice.data.corpus.splits import DEV_GROUP
from sobervoice.errors import SobervoiceError
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.models.finetuned import FinetunedModel
from sobervoice.training import encoders
from sobervoice.training.networks.finetune import FinetuneLearner
from sobervoice.training.recipes import load_recipe
from tests.training.synthetic_data import CPU, generate_waveform, get_raw_scores

WAV2VEC2_CONFIG = {
    **dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_conv_pos_embedding_groups"), 2),
    **dict.fromkeys(("hidden_size", "intermediate_size", "num_conv_pos_embeddings"), 16),
    "conv_dim": (8, 8),
    "conv_kernel": (32, 20),
    "conv_stride": (16, 20),
}
WEAK_ANCHOR = 0.001


def build_learner(directory, **settings):
    defaults = {"epochs": 3, "batch_size": 8, "min_batches": 8, "mixed_precision": False}
    return FinetuneLearner(
        encoder=str(directory), learning_rate=1e-2, encoder_learning_rate=3e-3, **defaults | settings
    )


@pytest.fixture(scope="module")
def finetune_once(training_set, tmp_path_factory):
    """A memoized function that fine-tunes the encoder in a directory, and returns the result and the tuned encoder."""

    @cache
    def finetune(directory):
        loaded, load_encoder = [], encoders.load_encoder
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(encoders, "load_encoder", lambda *args: loaded.append(load_encoder(*args)) or loaded[-1])
            learner = build_learner(directory, anchor=WEAK_ANCHOR)
            return learner.fit(training_set, CPU, tmp_path_factory.mktemp("scratch")), loaded[0]

    return finetune


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_the_encoder_is_tuned_and_the_best_epoch_is_saved(family, training_set, finetune_once, tiny_whisper, tmp_path):
    directory = tiny_whisper if family == "whisper" else tmp_path / "encoder"
    if family != "whisper":
        torch.manual_seed(0)
        transformers.AutoModel.from_config(transformers.Wav2Vec2Config(**WAV2VEC2_CONFIG)).save_pretrained(directory)
    result, tuned_encoder = finetune_once(directory)

    parameter_pairs = zip(encoders.load_encoder(directory).parameters(), tuned_encoder.parameters(), strict=True)
    assert np.mean([not torch.equal(original, tuned) for original, tuned in parameter_pairs]) > 0.8
    labels, scores = training_set.labels[training_set.groups == DEV_GROUP], get_raw_scores(result)
    assert roc_auc_score(labels, scores) > 0.9
    (best,) = (row for row in result.history if row["kept"])
    assert np.logaddexp(0, np.where(labels, -scores, scores)).mean() == pytest.approx(best["dev_loss"], abs=0.01)
    assert best["dev_loss"] < result.history[0]["dev_loss"]
    (tmp_path / "saved").mkdir()
    loaded = FinetunedModel.load(tmp_path / "saved", result.model.save(tmp_path / "saved"))
    for duration_s in (0, 0.02, 35):
        audio = CachedAudio.from_samples(generate_waveform(0, False, duration_s))
        outputs = loaded.predict(audio)
        assert np.isfinite(outputs["raw"]) and outputs == result.model.predict(audio)


def test_the_frozen_model_is_returned_if_no_epoch_improves_on_it(training_set, tiny_whisper, tmp_path):
    flipped_dev = replace(training_set, labels=training_set.labels ^ (training_set.groups == DEV_GROUP))
    recipe = load_recipe("encoder").with_model(encoder=str(tiny_whisper))
    expected = recipe.build_learner().fit(flipped_dev, CPU, tmp_path)
    result = build_learner(tiny_whisper, epochs=2, min_batches=4).fit(flipped_dev, CPU, tmp_path)
    assert [row["epoch"] for row in result.history if row["kept"]] == [0]
    np.testing.assert_array_equal(result.model.weights, expected.model.weights)
    assert result.outputs == expected.outputs
    assert load_recipe("finetune").training == recipe.training


def test_a_strong_anchor_keeps_the_correction_near_zero(training_set, finetune_once, tiny_whisper, tmp_path):
    weak = finetune_once(tiny_whisper)[0].history
    strong = build_learner(tiny_whisper, anchor=10).fit(training_set, CPU, tmp_path).history
    assert weak[0] == strong[0] | {"kept": 0}
    assert strong[-1]["own_loss"] / 10 < 0.05 * weak[-1]["own_loss"] / WEAK_ANCHOR


def test_a_directory_without_an_encoder_is_refused(small_training_set, tmp_path):
    with pytest.raises(SobervoiceError, match="Cannot load the encoder"):
        FinetuneLearner(encoder=str(tmp_path)).fit(small_training_set, CPU, tmp_path)
