"""The contract of every entry in `READERS`: one study, written in its format, gives the same corpus."""

import json
import shutil

import audformat
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sobervoice.data.corpus.labels import Labelling
from sobervoice.data.corpus.read import read_corpus
from sobervoice.data.corpus.readers import READERS
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.errors import CorpusError
from tests.corpus_files import write_constant_audio, write_lines

STUDY = pd.DataFrame(
    [
        (f"{speaker}-{label}", speaker, label, sex, split)
        for speaker, sex, split in (("007", "f", "train"), ("NA", "m", "test"))
        for label in ("sober", "drunk")
    ],
    columns=["name", "speaker", "label", "sex", "split"],
).assign(level=[0.125, 0.25, 0.375, 0.5])
SPLITS = dict(list(STUDY.groupby("split")))


def write_recordings(root, directory="wav", rows=STUDY):
    for row in rows.itertuples():
        write_constant_audio(root / directory / f"{row.name}.wav", row.level)
    return rows.assign(path=f"{directory}/" + rows.name + ".wav").drop(columns=["name", "level"])


def write_manifest_directory(root):
    write_recordings(root).to_csv(root / "manifest.csv", index=False)
    write_constant_audio(root / "rejected/1.wav", 0.0)
    return root


def write_json_lines(root):
    return write_lines(
        root / "all.jsonl", write_recordings(root).rename(columns={"path": "audio_filepath"}).to_dict("records")
    )


def write_json_list(root):
    write_recordings(root).to_json(root / "all.json", orient="records", indent=1)
    return root / "all.json"


def build_data_frame(root):
    table = write_recordings(root)
    return table.assign(path=root / table.path).set_index("path")


def write_relocated_manifest(root):
    table = write_recordings(root)
    (root / "lists").mkdir()
    table.assign(path="/home/nobody/study/" + table.path).to_csv(root / "lists/all.csv")
    return root / "lists/all.csv"


def write_bare_names(root):
    write_recordings(root).assign(path=STUDY.name).to_excel(root / "study.xlsx", index=False)
    return root / "study.xlsx"


def write_tree(root):
    for row in STUDY.itertuples():
        write_constant_audio(root / row.split / row.speaker / row.label / "1.wav", row.level)
    return root


def write_kaldi(root):
    for split, rows in SPLITS.items():
        table, directory = write_recordings(root, rows=rows).assign(name=rows.name), root / "data" / split
        commands = table.path.where(table.label == "sober", "sox " + table.path + " -t wav -r 16k - |")
        for name, values in {"wav.scp": commands, "utt2spk": table.speaker, "utt2label": table.label}.items():
            write_lines(directory / name, table.name + " " + values)
        write_lines(directory / "spk2gender", set(table.speaker + " " + table.sex))
    return root / "data"


def generate_lhotse_entries(root, rows):
    for name, row in zip(rows.name, write_recordings(root, rows=rows).itertuples(), strict=True):
        source = {"type": "file", "channels": [0], "source": str(root / row.path)}
        recording = {"id": name, "sources": [source], "sampling_rate": 16000, "num_samples": 16000, "duration": 1.0}
        supervision = {"speaker": row.speaker, "gender": row.sex, "custom": {"label": row.label}}
        yield recording, {"id": name, "recording_id": name, "start": 0, "duration": 1.0, "channel": 0, **supervision}


def write_lhotse(root):
    for split, rows in SPLITS.items():
        recordings, supervisions = zip(*generate_lhotse_entries(root, rows), strict=True)
        write_lines(root / f"study_recordings_{split}.jsonl.gz", recordings)
        write_lines(root / f"study_supervisions_{split}.jsonl.gz", supervisions)
    return root


def build_cut(recording, *supervisions, start=0, duration=1.0):
    return {
        "id": "c",
        "start": start,
        "duration": duration,
        "channel": 0,
        "supervisions": supervisions,
        "recording": recording,
        "type": "MonoCut",
    }


def write_lhotse_cuts(root):
    for split, rows in SPLITS.items():
        write_lines(root / f"cuts_{split}.jsonl", [build_cut(*entry) for entry in generate_lhotse_entries(root, rows)])
    return root


def write_audformat_database(root, storage_format="parquet"):
    table, database = write_recordings(root), audformat.Database("study")
    database.schemes["speaker"] = audformat.Scheme(labels={"007": {"gender": "female"}, "NA": {"gender": "male"}})
    database["files"] = audformat.Table(audformat.filewise_index(table.path))
    database["files"]["speaker"] = audformat.Column(scheme_id="speaker")
    database["files"]["speaker"].set(table.speaker.values)
    for split, rows in table.groupby("split"):
        database.splits[split] = audformat.Split(split)
        states = database[f"state.{split}"] = audformat.Table(audformat.segmented_index(rows.path), split_id=split)
        states["state"] = audformat.Column()
        states["state"].set(rows.label.values)
    database.save(root, storage_format=storage_format)
    return root


def write_audformat_csv(root):
    return write_audformat_database(root, "csv") / "db.yaml"


def write_audio_directory(root):
    for split, rows in SPLITS.items():
        table = (
            write_recordings(root / "data" / split, rows=rows)
            .drop(columns="split")
            .rename(columns={"path": "file_name"})
        )
        table.to_csv(root / "data" / split / "metadata.csv", index=False)
    return root


def write_embedded_audio(root):
    (root / "data").mkdir()
    features = {"label": {"names": ["drunk", "sober"], "_type": "ClassLabel"}, "audio": {"_type": "Audio"}}
    for split, rows in SPLITS.items():
        table = write_recordings(root, rows=rows)
        columns = {
            "file": list("/gone/" + table.path),
            "audio": [{"bytes": (root / path).read_bytes(), "path": "../same.wav"} for path in table.path],
            "speaker_id": list(table.speaker),
            "gender": list(table.sex),
            "label": [int(label == "sober") for label in table.label],
        }
        shard = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
        pq.write_table(shard, root / f"data/{split}-00000-of-00001.parquet")
    shutil.rmtree(root / "wav")
    return root


def write_common_voice(root):
    header = "client_id\tpath\tsentence\tage\tgender\tlabel"
    sentences = {"sober": '"It was late.', "drunk": 'We walked."'}
    sexes = {"f": "female_feminine", "m": "male_masculine"}
    write_recordings(root, "clips")
    for name, rows in (SPLITS | {"validated": STUDY, "dev": STUDY[:0]}).items():
        lines = [
            f"{row.speaker}\t{row.name}.wav\t{sentences[row.label]}\ttwenties\t{sexes[row.sex]}\t{row.label}"
            for row in rows.itertuples()
        ]
        write_lines(root / f"{name}.tsv", [header, *lines])
    return root


def write_hugging_face_table(root):
    features = {"label": {"names": ["drunk", "sober"], "_type": "ClassLabel"}}
    write_lines(root / "dataset_info.json", [{"features": features}])
    write_recordings(root).assign(label=(STUDY.label == "sober").astype(int)).to_csv(root / "all.csv", index=False)
    return root / "all.csv"


WRITERS = {
    "hugging face table": [write_hugging_face_table],
    "manifest": [
        write_manifest_directory,
        write_json_lines,
        write_json_list,
        build_data_frame,
        write_relocated_manifest,
        write_bare_names,
    ],
    "directory tree": [write_tree],
    "kaldi": [write_kaldi],
    "lhotse": [write_lhotse, write_lhotse_cuts],
    "audformat": [write_audformat_database, write_audformat_csv],
    "hugging face": [write_audio_directory, write_embedded_audio],
    "common voice": [write_common_voice],
}


@pytest.mark.parametrize("write_study", [writer for reader in READERS for writer in WRITERS[reader]])
def test_reader_contract(tmp_path, write_study):
    source = write_study(tmp_path)
    corpus = read_corpus(source)
    actual = sorted(
        (utterance.load().mean(), utterance.speaker, utterance.positive, utterance.split)
        for utterance in corpus.utterances
    )
    assert actual == list(zip(STUDY.level, STUDY.speaker, STUDY.label == "drunk", STUDY.split, strict=True))
    assert len({utterance.id for utterance in corpus.utterances}) == 4
    assert all(file.is_absolute() and file.is_file() for file in corpus.input_paths)
    assert read_corpus(source).utterances == corpus.utterances
    if write_study is not write_tree:
        assert {(utterance.speaker, utterance.traits["sex"]) for utterance in corpus.utterances} == {
            ("007", "f"),
            ("NA", "m"),
        }
        assert bool(corpus.files) == (write_study is not build_data_frame)


@pytest.mark.parametrize(
    "write_study",
    [
        write_json_lines,
        write_kaldi,
        write_lhotse,
        write_lhotse_cuts,
        write_audformat_database,
        write_embedded_audio,
        write_bare_names,
    ],
)
def test_truncated_file_gets_a_one_line_error(tmp_path, write_study):
    source = write_study(tmp_path)
    file = read_corpus(source).files[0]
    file.write_bytes(file.read_bytes()[: 11 if write_study is write_kaldi else 70])
    with pytest.raises(CorpusError) as error_info:
        read_corpus(source)
    assert "\n" not in str(error_info.value)
    assert len(str(error_info.value)) < 500


def list_selections(corpus):
    return [(utterance.start_s, utterance.end_s, utterance.channel) for utterance in corpus.utterances]


def test_kaldi_segments_and_channels(tmp_path):
    write_constant_audio(tmp_path / "call one.wav", 0.25, 0.5, duration_s=3)
    write_lines(
        tmp_path / "wav.scp", ["A sph2pipe -f wav -p -c 1 'call one.wav' |", 'B sox "call one.wav" -t wav - remix 2 |']
    )
    write_lines(tmp_path / "segments", ["a A 0.5 1.25", "b\tB\t2 -1"])
    write_lines(tmp_path / "utt2spk", ["a ann", "b bob"])
    write_lines(tmp_path / "utt2brac_mg_l", ["a 0", "b 0.4"])
    corpus = read_corpus(tmp_path)
    assert list_selections(corpus) == [(0.5, 1.25, 1), (2, None, 2)]
    assert [(utterance.load().mean(), utterance.bac_permille) for utterance in corpus.utterances] == [
        (0.25, 0),
        (0.5, 0.84),
    ]
    write_lines(tmp_path / "wav.scp", ["A sox 'call one.wav' -t wav - speed 0.9 |", "B x.wav"])
    with pytest.raises(CorpusError, match=r"wav\.scp, row 1: .*commands are not run"):
        read_corpus(tmp_path)


def test_lhotse_offsets_channels_and_transforms(tmp_path):
    recording, supervision = next(generate_lhotse_entries(tmp_path, STUDY))
    write_constant_audio(tmp_path / "wav/007-sober.wav", 0.25, 0.5, duration_s=3)
    recording["sources"][0]["channels"], recording["duration"] = [0, 1], 3.0
    cuts = [build_cut(recording, supervision | {"start": 1.5 - start, "channel": 1}, start=start) for start in (1, 2)]
    assert list_selections(read_corpus(write_lines(tmp_path / "cuts.jsonl", cuts))) == [(1.5, 2.5, 2)]
    resample = {"name": "Resample", "kwargs": {"source_sampling_rate": 16000, "target_sampling_rate": 8000}}
    recording["transforms"] = [resample]
    assert list_selections(read_corpus(write_lines(tmp_path / "cuts.jsonl", cuts))) == [(1.5, 2.5, 2)]
    recording["transforms"].append({"name": "Speed", "kwargs": {"factor": 1.1}})
    with pytest.raises(CorpusError, match="transformed"):
        read_corpus(write_lines(tmp_path / "cuts.jsonl", cuts))


def test_audformat_segments_and_misc_tables(tmp_path):
    write_constant_audio(tmp_path / "a.wav", 0.5, duration_s=3)
    database = audformat.Database("study")
    database["sessions"] = audformat.MiscTable(pd.Index(["mon", "fri"], name="session", dtype="string"))
    database["sessions"]["BAC (%)"] = audformat.Column()
    database["sessions"]["BAC (%)"].set([0, 0.09])
    database.schemes["session"] = audformat.Scheme("str", labels="sessions")
    database["turns"] = audformat.Table(audformat.segmented_index(["a.wav"] * 2, ["0.5s", "2s"], ["1.5s", pd.NaT]))
    database["turns"]["session"] = audformat.Column(scheme_id="session")
    database["turns"]["session"].set(["mon", "fri"])
    database["words"] = audformat.Table(audformat.segmented_index("a.wav", "0.6s", "0.9s"))
    database["files"] = audformat.Table(audformat.filewise_index("a.wav"))
    database["files"]["who"] = audformat.Column()
    database["files"]["who"].set(["ann"])
    database.save(tmp_path)
    corpus = read_corpus(tmp_path, columns={"speaker": "who"})
    assert list_selections(corpus) == [(0.5, 1.5, None), (2, None, None)]
    assert [(utterance.speaker, utterance.bac_permille) for utterance in corpus.utterances] == [
        ("ann", 0),
        ("ann", 0.9),
    ]
    database.save(tmp_path, storage_format="pkl", update_other_formats=False)
    (tmp_path / "db.files.parquet").unlink()
    with pytest.raises(CorpusError, match="pickled tables are not opened"):
        read_corpus(tmp_path)


def test_parquet_column_of_samples_gets_a_short_error(tmp_path):
    pd.DataFrame({"audio": [{"array": np.zeros(16000), "sampling_rate": 16000}], "speaker": "a"}).to_parquet(
        tmp_path / "a.pq"
    )
    with pytest.raises(CorpusError, match=r"row 1: the column 'audio' holds samples.{,100}$"):
        read_corpus(tmp_path / "a.pq")


@pytest.mark.parametrize("source", [None, 3, ["a.wav"], pd.DataFrame(), pd.DataFrame({"path": []})])
def test_invalid_source_is_refused(source):
    with pytest.raises(CorpusError):
        read_corpus(source)


def test_ambiguous_relocation_is_refused(tmp_path):
    write_constant_audio(tmp_path / "1.wav", 0.5)
    rows = ["path,speaker,label", "/gone/ann/1.wav,ann,sober", "/gone/bob/1.wav,bob,drunk"]
    with pytest.raises(CorpusError, match=r"could be /gone/ann/1\.wav or /gone/bob/1\.wav"):
        read_corpus(write_lines(tmp_path / "all.csv", rows))
    write_constant_audio(tmp_path / "ann/1.wav", 0.5)
    assert [utterance.path.is_file() for utterance in read_corpus(tmp_path / "all.csv").utterances] == [True, False]
    for directory in ("16k", "48k"):
        write_constant_audio(tmp_path / directory / "2.wav", 0.5)
    with pytest.raises(CorpusError, match="each of 16k, 48k"):
        read_corpus(write_lines(tmp_path / "all.csv", [rows[0], "2.wav,ann,sober"]))


@pytest.mark.parametrize("name", list(READERS)[:-1])
def test_reader_declines_a_plain_directory(tmp_path, name):
    assert READERS[name](write_tree(tmp_path), ReadRequest(Labelling())) is None


@pytest.mark.parametrize("write_study", [write_embedded_audio, write_audio_directory, write_lhotse_cuts])
def test_row_limit_applies_to_all_tables_together(tmp_path, monkeypatch, write_study):
    monkeypatch.setattr("sobervoice.data.corpus.sheet.MAX_ROWS", 3)
    with pytest.raises(CorpusError, match="limit of 3 rows"):
        read_corpus(write_study(tmp_path))
