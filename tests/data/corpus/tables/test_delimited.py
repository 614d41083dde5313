import csv
import io
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sobervoice.errors import CorpusError
from tests.data.corpus.manifests import CLEAN_MANIFEST, get_positives, get_values

SEMICOLON_MANIFEST = CLEAN_MANIFEST.replace(",", ";").replace(".", ",").replace(",wav", ".wav")
SAVED_VARIANTS = {
    "semicolons and decimal commas": SEMICOLON_MANIFEST.encode(),
    "thousands": SEMICOLON_MANIFEST.replace("1200,5", "1.200,5").encode(),
    "tabs": CLEAN_MANIFEST.replace(",", "\t").encode(),
    "byte-order mark": CLEAN_MANIFEST.encode("utf-8-sig"),
    "windows": SEMICOLON_MANIFEST.replace("/", "\\").replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN_MANIFEST.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN_MANIFEST.replace("\n", "\r").encode(),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN_MANIFEST).encode(),
    "upper case": CLEAN_MANIFEST.upper().encode(),
    "spaces": CLEAN_MANIFEST.replace(",", " , ").encode(),
    "blank rows": CLEAN_MANIFEST.replace("\n", "\n\n,,,\n").encode(),
    "title": f'Our "study, of 2024\nsep=,\n\n{CLEAN_MANIFEST}'.encode(),
    "joined files": CLEAN_MANIFEST.replace("b/1", CLEAN_MANIFEST.splitlines()[0] + "\nb/1").encode(),
    "other names": CLEAN_MANIFEST.replace("path,speaker,bac_permille", "File,Speaker ID,BAC (‰)").encode(),
    "other spellings": CLEAN_MANIFEST.replace("train", "Training").replace(",f,", ",Female,").encode(),
    "moved from a drive": CLEAN_MANIFEST.replace("\nM", "\nC:/data/M").replace("\nb", "\nC:/data/b").encode(),
}


@pytest.mark.parametrize("form", SAVED_VARIANTS)
def test_saved_variants_equal_the_clean_manifest(manifest_reader, form):
    assert manifest_reader(SAVED_VARIANTS[form]).utterances == manifest_reader(CLEAN_MANIFEST).utterances


@settings(max_examples=150)
@given(
    st.lists(st.text("aB07 ,;|\"'=<äßéñØ€", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_speaker_text_round_trips(manifest_reader, speakers, delimiter, encoding):
    buffer = io.StringIO()
    rows = [["speaker", "path", "label"], *([speaker, "b/1.wav", "sober"] for speaker in speakers)]
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    assert [
        utterance.speaker for utterance in manifest_reader(buffer.getvalue().encode(encoding)).utterances
    ] == speakers


@settings(max_examples=200)
@given(st.integers(0, len(CLEAN_MANIFEST)), st.integers(0, 20), st.binary(max_size=12) | st.just(b"x" * 300))
def test_corrupt_file_gives_a_corpus_or_a_one_line_error(manifest_reader, start, length, inserted_bytes):
    content = CLEAN_MANIFEST.encode()
    try:
        corpus = manifest_reader(content[:start] + inserted_bytes + content[start + length :])
    except CorpusError as error:
        assert "\n" not in str(error)
    else:
        assert len({utterance.id for utterance in corpus.utterances}) == len(corpus.utterances) > 0


@pytest.mark.parametrize("delimiter", "\t,")
@pytest.mark.parametrize(
    "sentences", [('"Late.', "We walked.", 'An hour."'), ('"No" he said', '"', "Fine"), ('"A', '"B', "C")]
)
def test_literal_quotation_marks_merge_no_rows(manifest_reader, delimiter, sentences):
    rows = [("prompt", "label"), *zip(sentences, ("sober", "drunk", "sober"), strict=True)]
    content = "".join(
        delimiter.join(["b/1.wav" if index else "path", "speaker", *row]) + "\n" for index, row in enumerate(rows)
    )
    assert (get_positives(manifest_reader(content)), get_values(manifest_reader(content), "prompt")) == (
        [False, True, False],
        list(sentences),
    )


def test_quoted_cell_may_contain_newlines(manifest_reader):
    assert get_values(manifest_reader('path,prompt,speaker,label\nb/1.wav,"one\ntwo, three",s,0\n'), "prompt") == [
        "one\ntwo, three"
    ]
