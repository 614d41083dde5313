"""Corpus readers: one module and one line in `READERS` per format."""

from collections.abc import Callable
from pathlib import Path

from sobervoice.data.corpus.readers import (
    audformat,
    common_voice,
    directory_tree,
    hugging_face,
    kaldi,
    lhotse,
    manifest,
)
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.utterance import Corpus

type CorpusReader = Callable[[Path, ReadRequest], Corpus | None]
"""A function that returns the corpus at a path, or None if the path is in another format."""

# Readers are tried in this order. The manifest reader accepts any file, and the directory tree reader any directory.
READERS: dict[str, CorpusReader] = {
    "audformat": audformat.read,
    "lhotse": lhotse.read,
    "hugging face table": hugging_face.read_table,
    "manifest": manifest.read,
    "kaldi": kaldi.read,
    "common voice": common_voice.read,
    "hugging face": hugging_face.read,
    "directory tree": directory_tree.read,
}
