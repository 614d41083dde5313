"""The contract of every entry in `LEARNER_CLASSES`, and of the model that it returns."""

import json
import pickle
from pkgutil import resolve_name

import numpy as np
import pytest

from sobervoice.errors import SobervoiceError
from sobervoice.models.registry import MODEL_CLASSES
from sobervoice.training.extract import map_clips
from sobervoice.training.recipes import LEARNER_CLASSES, Recipe
from tests.training.synthetic_data import CPU

# These settings make a fit fast. A learner without an entry is tested with its defaults.
FAST_SETTINGS = {
    "svm": {"features": "logmel"},
    "ridge": {"features": ["logmel"]},
    "sklearn": {"features": ["logmel"], "classifier": "sklearn.linear_model.LogisticRegression"},
    "network": {"width": 8, "window_s": 1, "epochs": 1},
    "finetune": {"epochs": 1},
}


@pytest.mark.parametrize("kind", LEARNER_CLASSES)
def test_a_learner_returns_held_out_outputs_and_a_serializable_model(kind, small_training_set, tmp_path, request):
    recipe = Recipe(name=kind, model={"kind": kind, **FAST_SETTINGS.get(kind, {})})
    if kind == "finetune":
        recipe = recipe.with_model(encoder=str(request.getfixturevalue("tiny_whisper")))
    with pytest.raises(SobervoiceError, match=r"model\.misspelt"):
        recipe.with_model(misspelt=1).build_learner()

    def predict(model):
        return list(map_clips(model.predict, small_training_set.clips[:2], CPU, "Scoring"))

    result = recipe.build_learner().fit(small_training_set, CPU, tmp_path)
    predictions = predict(result.model)
    assert len(result.outputs) == len(set(result.held_out_indices)) > 0
    for outputs in (*result.outputs, *predictions):
        assert "raw" in outputs and outputs.keys() == predictions[0].keys()
        assert np.isfinite(list(outputs.values())).all()
    assert predict(pickle.loads(pickle.dumps(result.model))) == predictions

    directory = tmp_path / "saved"
    directory.mkdir()
    if recipe.is_study_only:
        with pytest.raises(SobervoiceError, match="only in studies"):
            result.model.save(directory)
    else:
        settings = json.loads(json.dumps(result.model.save(directory)))
        assert {path.suffix for path in directory.iterdir()} <= {".safetensors", ".onnx"}
        assert predict(resolve_name(MODEL_CLASSES[result.model.kind]).load(directory, settings)) == predictions
