"""Test `FeatureTransformer` with scikit-learn."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sobervoice import FeatureTransformer, load_audio


def test_the_transformer_cross_validates_in_a_pipeline(demo_corpus):
    utterances = demo_corpus.utterances[:80]
    pipeline = make_pipeline(FeatureTransformer("markers"), StandardScaler(), LogisticRegression())
    labels, speakers = zip(*((utterance.positive, utterance.speaker) for utterance in utterances), strict=True)
    scores = cross_val_score(pipeline, utterances, labels, groups=speakers, cv=GroupKFold(2), scoring="roc_auc")
    assert scores.mean() > 0.7


def test_paths_tables_and_arrays_give_the_same_named_columns(voice01):
    paths = voice01[1][:3]
    transformer = FeatureTransformer("logmel", sample_rate=16_000).set_output(transform="pandas")
    table = transformer.fit_transform(pd.DataFrame({"path": paths}, index=[7, 8, 9]))
    assert list(table.index) == [7, 8, 9]
    assert table.columns[0].endswith("__mean")
    np.testing.assert_array_equal(table, transformer.transform([load_audio(path) for path in paths]))
