"""The model class of each `kind` in detector.json, as an import path that is resolved on use."""

MODEL_CLASSES = {
    "linear": "sobervoice.models.linear:LinearModel",
    "network": "sobervoice.models.network:NetworkModel",
    "finetuned": "sobervoice.models.finetuned:FinetunedModel",
}
