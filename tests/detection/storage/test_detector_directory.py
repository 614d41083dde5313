import json
import shutil

import pytest

from sobervoice import Detector
from sobervoice.errors import SobervoiceError
from sobervoice.io.digests import hash_file, hash_values


@pytest.fixture
def directory(light_directory, tmp_path):
    return shutil.copytree(light_directory, tmp_path / "my detector")


def make_manifest_editor(change):
    def damage(directory):
        document = json.loads((directory / "detector.json").read_text())
        del document["checksum"]
        change(document)
        (directory / "detector.json").write_text(json.dumps(document | {"checksum": hash_values(document)}))

    return damage


def edit_without_checksum(directory):
    manifest = directory / "detector.json"
    manifest.write_text(manifest.read_text().replace('"offset": ', '"offset": 1e-9, "was": ', 1))


def truncate_weights(directory):
    weights = directory / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:200])
    make_manifest_editor(lambda document: document["files"].update({weights.name: hash_file(weights)}))(directory)


def test_a_detector_is_the_same_after_saving_over_itself(directory, light, voice01):
    Detector.load(directory).save(directory)
    assert Detector.load(directory).detect(voice01[3][0]) == light.detect(voice01[3][0])
    assert sorted(path.name for path in directory.glob("[!.]*")) == [
        "README.md",
        "detector.json",
        "weights.safetensors",
    ]
    assert [path.name for path in directory.parent.iterdir()] == [directory.name]


def test_the_card_states_data_figures_and_limits_but_names_no_speaker(directory):
    card = (directory / "README.md").read_text()
    for expected in ("24 speakers", "clean, city, highway, cobble", "| false alarms |", "says nothing of alcohol"):
        assert expected in card
    assert "voice0" not in card + (directory / "detector.json").read_text()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda directory: (directory / "weights.safetensors").write_bytes(b"junk"), "damaged .weights"),
        (lambda directory: (directory / "weights.safetensors").unlink(), "damaged .weights"),
        (lambda directory: (directory / "detector.json").write_text('{"format": "sobervoice det'), "damaged"),
        (lambda directory: (directory / "detector.json").unlink(), "no sobervoice detector"),
        (make_manifest_editor(lambda document: document.update(version=3)), "newer sobervoice"),
        (make_manifest_editor(lambda document: document.update(kind="os:system")), "Unknown kind of model"),
        (make_manifest_editor(lambda document: document["versions"].update(segmenter=9)), "segmenter or front end"),
        (edit_without_checksum, "checksum"),
        (truncate_weights, "cut short"),
        (make_manifest_editor(lambda document: document["metadata"].pop("limits")), "metadata.limits is missing"),
    ],
)
def test_a_damaged_or_newer_detector_is_refused(directory, damage, cause):
    damage(directory)
    with pytest.raises(SobervoiceError, match=cause):
        Detector.load(directory)


def test_saving_leaves_the_users_files_and_mends_damage(directory, light):
    (directory / "model").mkdir()
    for name in ("notes", "model/mine.txt"):  # both are keys in detector.json
        (directory / name).write_text("mine")
    (directory / "weights.safetensors").write_bytes(b"junk")
    light.save(directory)
    assert (directory / "notes").read_text() == (directory / "model/mine.txt").read_text() == "mine"
    assert Detector.load(directory).state == light.state


def test_a_detector_without_its_record_opens_but_is_not_overwritten(directory, light):
    (directory / ".sobervoice.json").unlink()
    assert Detector.load(directory).state == light.state
    with pytest.raises(SobervoiceError, match="would be replaced"):
        light.save(directory)


@pytest.mark.parametrize("name", ["detector.json", "README.md"])
def test_another_tools_directory_is_refused(light, tmp_path, name):
    (tmp_path / name).write_text('{"audio": 1}')
    with pytest.raises(SobervoiceError, match=f"{name} would be replaced"):
        light.save(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, '{"audio": 1}')]
