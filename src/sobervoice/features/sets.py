"""Look up feature sets by name, importing each only when it is used."""

from pkgutil import resolve_name

from sobervoice.errors import get_named_entry
from sobervoice.features.cached_audio import FeatureSet

FEATURE_SETS = {
    "is11": "sobervoice.features.is11:Is11",
    "light": "sobervoice.features.light:LightFeatures",
    "logmel": "sobervoice.features.logmel:LogMelFeatures",
    "markers": "sobervoice.features.markers:MarkerFeatures",
    "prosody": "sobervoice.features.analysis_features:create_prosody_features",
    "embedding": "sobervoice.features.analysis_features:create_embedding_features",
    "encoder": "sobervoice.features.encoder:load_pretrained_encoder",
}


def create_feature_set(name: str) -> FeatureSet:
    """Return the feature set called `name`, with its default settings."""
    features: FeatureSet = resolve_name(get_named_entry(FEATURE_SETS, name, "feature set"))()
    return features
