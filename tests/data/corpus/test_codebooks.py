"""Coded values are read by the corpus's own codebook."""

import json

import audformat
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from sobervoice.data.corpus.read import read_corpus
from sobervoice.errors import CorpusError
from tests.corpus_files import write_constant_audio, write_lines

FILES = ["drunk.wav", "sober.wav"]
NAMES = ["drunk", "sober"]


def read_positive_stems(source, **options):
    return [utterance.path.stem for utterance in read_corpus(source, **options).utterances if utterance.positive]


def write_database(root, labels, values=(0, 1), heading="label", storage_format="csv"):
    database = audformat.Database("study")
    if isinstance(labels, pd.DataFrame):
        database["states"] = audformat.MiscTable(labels.index)
        for name in labels:
            database["states"][name] = audformat.Column()
            database["states"][name].set(labels[name])
        database.schemes["coded"] = audformat.Scheme("int", labels="states")
    else:
        database.schemes["coded"] = audformat.Scheme(labels=labels)
    database.schemes["speaker"] = audformat.Scheme(labels={1: "a volunteer", 2: "a volunteer"})
    database.schemes["sex"] = audformat.Scheme(labels={1: "male", 2: "female"})
    table = database["files"] = audformat.Table(audformat.filewise_index(FILES))
    for name, scheme, cells in [(heading, "coded", values), ("speaker", "speaker", (1, 2)), ("gender", "sex", (1, 2))]:
        table[name] = audformat.Column(scheme_id=scheme)
        table[name].set(list(cells))
    database.save(root, storage_format=storage_format)
    for file in FILES:
        write_constant_audio(root / file, 0.5)
    return root


@pytest.mark.parametrize("storage_format", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("labels", "values"),
    [
        ({0: "drunk", 1: "sober"}, (0, 1)),
        ({0.0: "drunk", 1.0: "sober"}, (0.0, 1.0)),
        ({"no": "drunk", "yes": "sober"}, ("no", "yes")),
        ({"x": "intoxicated", "y": "sober"}, ("x", "y")),
        ({0: {"count": 1, "description": "drunk"}, 1: {"count": 0, "description": "sober"}}, (0, 1)),
        ({0: {"sober": False}, 1: {"sober": True}}, (0, 1)),
        (pd.DataFrame({"name": NAMES}, pd.Index([0, 1], name="label", dtype="Int64")), (0, 1)),
        ({"drunk": "after four beers", "sober": "before them"}, NAMES),
        (NAMES, NAMES),
    ],
)
def test_audformat_scheme_decodes_labels(tmp_path, labels, values, storage_format):
    write_database(tmp_path, labels, values, storage_format=storage_format)
    for source in (tmp_path, tmp_path / f"db.files.{storage_format}"):
        rows = [(row.speaker, row.traits["sex"], row.positive) for row in read_corpus(source).utterances]
        assert rows == [("1", "m", True), ("2", "f", False)]


@pytest.mark.parametrize("options", [{}, {"columns": {"label": "state"}}, {"columns": {"label": "state meaning"}}])
def test_audformat_scheme_applies_under_any_heading(tmp_path, options):
    write_database(tmp_path, {0: "drunk", 1: "sober"}, heading="state")
    assert read_positive_stems(tmp_path, **options) == ["drunk"]


def test_positive_label_may_be_a_code_or_a_meaning(tmp_path):
    write_database(tmp_path, {0: "sleepy", 1: "alert"})
    assert read_positive_stems(tmp_path, positive="sleepy") == read_positive_stems(tmp_path, positive="0") == ["drunk"]
    with pytest.raises(CorpusError, match=r"alert, sleepy.*--positive"):
        read_corpus(tmp_path)
    write_database(tmp_path, {0: "drunk", 1: "sober"})
    with pytest.raises(CorpusError, match="--positive 1 is the corpus's code for 'sober'"):
        read_corpus(tmp_path, positive="1")


def build_info(names, config_name="default"):
    features = [{"name": "audio", "dtype": "audio"}, {"name": "label", "dtype": {"class_label": {"names": names}}}]
    return {"config_name": config_name, "features": features}


def write_card(root, **card):
    write_lines(root / "README.md", ["---", yaml.safe_dump(card), "---", "# Study"])


def write_audio_directory(directory, labels=(0, 1)):
    for file in FILES:
        write_constant_audio(directory / file, 0.5)
    rows = [f"{file},ann,{label}" for file, label in zip(FILES, labels, strict=True)]
    return write_lines(directory / "metadata.csv", ["file_name,speaker,label", *rows])


@pytest.mark.parametrize("labels", [(0, 1), ("0.0", "1.0"), NAMES])
@pytest.mark.parametrize(
    "info",
    [
        build_info(NAMES),
        build_info({"1": "sober", "0": "drunk"}),
        [build_info({0: "drunk", 1: "sober"}, "a"), build_info(NAMES, "b")],
        [build_info(NAMES[::-1], "other"), build_info(NAMES)],
    ],
)
def test_readme_class_label_decodes_labels(tmp_path, info, labels):
    write_card(tmp_path, dataset_info=info)
    table = write_audio_directory(tmp_path / "train", labels)
    for source in (tmp_path, table.parent, table):
        assert read_positive_stems(source) == ["drunk"]
    assert tmp_path / "README.md" in read_corpus(tmp_path).files


@pytest.mark.parametrize("name", ["dataset_info.json", "dataset_infos.json"])
def test_dataset_info_json_decodes_labels(tmp_path, name):
    info = {"features": {"label": {"names": NAMES, "_type": "ClassLabel"}}}
    write_lines(tmp_path / name, [info if name == "dataset_info.json" else {"study": info}])
    write_audio_directory(tmp_path / "train")
    assert read_positive_stems(tmp_path) == ["drunk"]


def test_each_config_has_its_own_codebook(tmp_path):
    infos = [build_info(NAMES[::-1], "en"), build_info(NAMES, "german")]
    write_audio_directory(tmp_path / "en/train", (1, 0))
    write_audio_directory(tmp_path / "de/train")
    write_card(tmp_path, dataset_info=infos)
    assert read_positive_stems(tmp_path / "en") == ["drunk"]
    with pytest.raises(CorpusError, match="the configs en, german declare different classes"):
        read_corpus(tmp_path / "de")
    configs = [{"config_name": "german", "data_files": [{"split": "train", "path": "de/train/**"}]}]
    write_card(tmp_path, dataset_info=infos, configs=configs)
    assert read_positive_stems(tmp_path / "de") == ["drunk"]


def test_class_index_is_unlabelled_or_in_range(tmp_path):
    write_card(tmp_path, dataset_info=build_info(NAMES))
    write_audio_directory(tmp_path, (0, -1))
    assert [row.positive for row in read_corpus(tmp_path, labelled=False).utterances] == [True, None]
    write_audio_directory(tmp_path, (0, 2))
    with pytest.raises(CorpusError, match="row 3: label='2' is not among the codes"):
        read_corpus(tmp_path)


@pytest.mark.parametrize("has_metadata", [False, True])
def test_parquet_labels_are_decoded_once(tmp_path, has_metadata):
    write_card(tmp_path, dataset_info=build_info(["1", "0"]))
    paths = [str(write_constant_audio(tmp_path / file, 0.5)) for file in FILES]
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["1", "0"]}}}})}
    table = pa.table(
        {"path": paths, "speaker": ["a", "b"], "label": [0, 1]}, metadata=metadata if has_metadata else None
    )
    pq.write_table(table, tmp_path / "train-00000-of-00001.parquet")
    assert read_positive_stems(tmp_path) == ["drunk"]


@pytest.mark.parametrize(
    ("name", "template", "depth"),
    [
        ("db.yaml", "tables: {}", 600),
        ("README.md", "---\ndataset_info: {}\n---", 600),
        ("dataset_info.json", "{}", 200_000),
        ("cuts.jsonl", '{{"supervisions": {}}}', 200_000),
    ],
)
def test_deep_nesting_gets_a_one_line_error(tmp_path, name, template, depth):
    write_audio_directory(tmp_path)
    write_lines(tmp_path / name, [template.format("[" * depth + "]" * depth)])
    with pytest.raises(CorpusError, match=rf"^.*{name}[:,] .{{,120}}$"):
        read_corpus(tmp_path)
