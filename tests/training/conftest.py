"""Training sets for the tests of learners."""

import pytest

from tests.training.synthetic_data import write_training_set


@pytest.fixture(scope="session")
def training_set(tmp_path_factory):
    """A set that is large enough for a network to learn from."""
    return write_training_set(tmp_path_factory.mktemp("training-set"), clip_count=48)


@pytest.fixture(scope="session")
def small_training_set(tmp_path_factory):
    """A set with one clip of each class in each group."""
    return write_training_set(tmp_path_factory.mktemp("small-training-set"), clip_count=6)
