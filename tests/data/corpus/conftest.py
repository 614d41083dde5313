from functools import partial

import pytest

from tests.data.corpus.manifests import create_recordings, read_manifest


@pytest.fixture(scope="module")
def manifest_directory(tmp_path_factory):
    return create_recordings(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def manifest_reader(manifest_directory):
    return partial(read_manifest, manifest_directory)
