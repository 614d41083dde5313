"""Cross-corpus evaluation, expressed as one corpus with a test split."""

from collections.abc import Sequence
from dataclasses import replace

from sobervoice.data.corpus.splits import STUDIED_SPLITS, has_test_split
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import format_items
from sobervoice.errors import CorpusError

CORPUS_COLUMN = "corpus"
TRAINING_SPLITS = (None, "train", "dev")


def merge_corpora(training_corpus: Corpus, test_corpora: Sequence[Corpus]) -> Corpus:
    """Merge the utterances that `train` uses of `training_corpus` with those that `evaluate` uses of `test_corpora`.

    With several test corpora, each corpus name prefixes its speaker and utterance IDs.

    Raises:
        CorpusError: If a test corpus shares a speaker with the training corpus.
    """
    training = [utterance for utterance in training_corpus.utterances if utterance.split in TRAINING_SPLITS]
    training_speakers = {utterance.speaker for utterance in training}
    names = [corpus.name for corpus in test_corpora]
    names = [f"{name} ({index})" if names.count(name) > 1 else name for index, name in enumerate(names, 1)]
    test = []
    for name, corpus in zip(names, test_corpora, strict=True):
        utterances = _select_test_utterances(corpus)
        if shared_speakers := sorted({utterance.speaker for utterance in utterances} & training_speakers):
            raise CorpusError(
                f"Speaker leakage: {training_corpus.name} and {corpus.name} both have the speakers "
                f"{format_items(shared_speakers)}. Test on other speakers, or rename them if they are different people."
            )
        prefix = f"{name}/" if len(test_corpora) > 1 else ""
        test += [_tag_utterance(utterance, prefix, name) for utterance in utterances]
    test_ids = {utterance.id for utterance in test}
    training = [
        replace(utterance, id=f"training/{utterance.id}") if utterance.id in test_ids else utterance
        for utterance in training
    ]
    corpora = (training_corpus, *test_corpora)
    return replace(
        test_corpora[0],
        name=f"{training_corpus.name}, tested on {' and '.join(names)}",
        utterances=tuple(replace(utterance, fold=None) for utterance in (*training, *test)),
        is_alc=False,
        notes=tuple(f"{corpus.name}: {note}" for corpus in corpora for note in corpus.notes),
        files=tuple(file for corpus in corpora for file in corpus.files),
    )


def _select_test_utterances(corpus: Corpus) -> list[Utterance]:
    if has_test_split(corpus):
        return [utterance for utterance in corpus.utterances if utterance.split not in TRAINING_SPLITS]
    return [
        replace(utterance, split="test") if utterance.split in STUDIED_SPLITS else utterance
        for utterance in corpus.utterances
    ]


def _tag_utterance(utterance: Utterance, id_prefix: str, corpus_name: str) -> Utterance:
    return replace(
        utterance,
        id=id_prefix + utterance.id,
        speaker=id_prefix + utterance.speaker,
        columns={**utterance.columns, CORPUS_COLUMN: corpus_name},
    )
