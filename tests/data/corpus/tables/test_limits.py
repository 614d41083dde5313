import gzip
import tracemalloc

import pandas as pd
import pytest

from sobervoice.data.corpus import sheet
from sobervoice.data.corpus.read import read_corpus
from sobervoice.data.corpus.tables import text
from sobervoice.errors import CorpusError
from tests.data.corpus.manifests import build_manifest

RECORD = b'{"path": "b/1.wav", "speaker": "s", "label": "sober"}'


@pytest.mark.parametrize(
    ("name", "start", "row"),
    [
        ("rows.jsonl.gz", b"", RECORD + b"\n"),
        ("rows.json.gz", b"[", RECORD + b", "),
        ("rows.csv.gz", b"path,speaker,label\n", b"b/1.wav,s,sober\r\n"),
        ("rows.tsv.gz", b"path\tspeaker\tlabel\r", b"b/1.wav\ts\tsober\r"),
    ],
    ids=["jsonl", "json", "csv", "tsv"],
)
def test_row_limit_is_reported_in_constant_memory(manifest_reader, monkeypatch, name, start, row):
    monkeypatch.setattr(sheet, "MAX_ROWS", 50_000)
    content = gzip.compress(start) + gzip.compress(row * 20_000) * 550
    manifest_reader(build_manifest("sober"))  # loads the lazy imports
    tracemalloc.start()
    try:
        with pytest.raises(CorpusError, match="limit of 50,000 rows"):
            manifest_reader(content, name)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20e6


def test_row_limit_is_exact_and_checked_in_every_format(manifest_reader, manifest_directory, monkeypatch):
    frame = pd.DataFrame({"path": ["b/1.wav"] * 4, "speaker": "s", "label": "sober"})
    frame.to_parquet(manifest_directory / "rows.parquet")
    frame.to_excel(manifest_directory / "rows.xlsx", index=False)
    frame.to_csv(manifest_directory / "rows.csv", index=False)
    frame.to_json(manifest_directory / "rows.jsonl", orient="records", lines=True)
    monkeypatch.setattr(sheet, "MAX_ROWS", 3)
    assert len(manifest_reader(build_manifest(*"000")).utterances) == 3
    for source in (frame, *(manifest_directory / f"rows.{suffix}" for suffix in ("parquet", "xlsx", "csv", "jsonl"))):
        with pytest.raises(CorpusError, match="limit of 3 rows"):
            read_corpus(source)


def test_byte_limit(manifest_reader, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 10)
    with pytest.raises(CorpusError, match="larger than the limit"):
        manifest_reader(build_manifest("sober"))


def test_column_limit(manifest_reader):
    with pytest.raises(CorpusError, match="1,003 columns exceed the limit of 1,000"):
        manifest_reader(build_manifest("sober", headings="label" + "".join(f",q{index}" for index in range(1000))))
