import errno
import json
import os
import sys
from pathlib import Path

import pytest

from sobervoice.errors import SobervoiceError
from sobervoice.io.outputs import RECORD_FILENAME, DirectoryOutput, FileOutput, read_file_prefix

STUDY = DirectoryOutput("evaluate", ("results.csv", "figures/a.svg", "figures/b.svg"))
TABLE = FileOutput("features", lambda path: read_file_prefix(path).startswith(b"ours"))
FIRST_RUN = {"results.csv": b"1", "figures/a.svg": b"1", "figures/b.svg": b"1"}

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs Unix links and permissions")


def read_contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path != directory / RECORD_FILENAME)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def get_mode(path):
    return path.stat().st_mode & 0o777


@pytest.fixture
def default_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def write_table(path, data=b"ours"):
    with TABLE.stage_file(path) as staging_path:
        staging_path.write_bytes(data)


def test_the_previous_runs_files_are_replaced_and_user_files_are_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inode = tmp_path.stat().st_ino
    STUDY.write_files(".", FIRST_RUN)
    (tmp_path / "figures/mine.svg").write_bytes(b"mine")
    STUDY.write_files(".", {"results.csv": b"2", "figures/a.svg": b"2"})
    assert read_contents(tmp_path) == {"results.csv": b"2", "figures/a.svg": b"2", "figures/mine.svg": b"mine"}
    assert tmp_path.stat().st_ino == inode


def test_an_edited_file_and_another_commands_file_are_not_replaced(tmp_path):
    STUDY.write_files(tmp_path, FIRST_RUN)
    with pytest.raises(SobervoiceError, match="`sobervoice compare` did not write it"):
        DirectoryOutput("compare", STUDY.file_patterns).check_target(tmp_path)
    (tmp_path / "results.csv").write_bytes(b"with my remarks")
    with pytest.raises(SobervoiceError, match=r"results\.csv would be replaced"):
        STUDY.check_target(tmp_path)


def test_files_without_a_record_belong_to_the_user(tmp_path):
    STUDY.write_files(tmp_path, FIRST_RUN)
    (tmp_path / RECORD_FILENAME).unlink()
    with pytest.raises(SobervoiceError, match="would be replaced"):
        STUDY.write_files(tmp_path, FIRST_RUN)


def test_two_commands_share_a_directory(tmp_path):
    for _ in range(2):
        STUDY.write_files(tmp_path, FIRST_RUN)
        DirectoryOutput("export", ("model.onnx",)).write_files(tmp_path, {"model.onnx": b"graph"})
    assert read_contents(tmp_path) == FIRST_RUN | {"model.onnx": b"graph"}


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(SobervoiceError, match="would be replaced"), STUDY.stage_files(tmp_path) as staging_path:
        (staging_path / "results.csv").write_bytes(b"1")
        (tmp_path / "results.csv").write_bytes(b"mine")
    assert read_contents(tmp_path) == {"results.csv": b"mine"}


@pytest.mark.parametrize("failing_move", range(6))
def test_a_failure_at_any_step_restores_the_previous_result(tmp_path, monkeypatch, failing_move):
    STUDY.write_files(tmp_path, FIRST_RUN)
    move_indices, replace = iter(range(99)), Path.replace

    def replace_or_fail(source, target):
        if next(move_indices) == failing_move:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(SobervoiceError, match="No space left"):
        STUDY.write_files(tmp_path, {"results.csv": b"2"})
    assert read_contents(tmp_path) == FIRST_RUN
    STUDY.check_target(tmp_path)


def test_a_record_cannot_name_files_outside_its_directory(tmp_path):
    (tmp_path / "mine.onnx").write_bytes(b"mine")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / RECORD_FILENAME).write_text(
        json.dumps({"train": {"../mine.onnx": "", str(tmp_path / "mine.onnx"): ""}})
    )
    DirectoryOutput("train", ("a",), overwrite_patterns=("*.onnx",)).write_files(tmp_path / "out", {"a": b""})
    assert (tmp_path / "mine.onnx").read_bytes() == b"mine"


def test_a_file_output_replaces_only_its_own_file(tmp_path):
    write_table(tmp_path / "table")
    write_table(tmp_path / "table", b"ours again")
    (tmp_path / "labels").write_bytes(b"mine")
    with pytest.raises(SobervoiceError, match="labels would be replaced"):
        write_table(tmp_path / "labels")
    assert read_contents(tmp_path) == {"table": b"ours again", "labels": b"mine"}


@unix_only
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_is_found_through_a_link(tmp_path, link):
    STUDY.write_files(tmp_path, {"results.csv": b"ours"})
    link(tmp_path / "corpus.csv", tmp_path / "results.csv")
    for output, out in ((STUDY, tmp_path), (TABLE, tmp_path / "results.csv")):
        with pytest.raises(SobervoiceError, match="also an input"):
            output.check_target(out, [None, tmp_path / "absent", tmp_path / "corpus.csv"])


@unix_only
@pytest.mark.parametrize("output", [STUDY, TABLE])
@pytest.mark.parametrize("out", ["loop", "loop/below"])
def test_a_symbolic_link_loop_is_reported(tmp_path, output, out):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(SobervoiceError, match="symbolic links"):
        output.check_target(tmp_path / out)


@unix_only
@pytest.mark.usefixtures("default_umask")
def test_outputs_are_private_by_default_even_while_they_are_written(tmp_path):
    with STUDY.stage_files(tmp_path / "study") as staging_directory:
        assert get_mode(staging_directory.parent) == 0o700
    STUDY.write_files(tmp_path / "study", FIRST_RUN)
    (tmp_path / "study/results.csv").chmod(0o644)
    STUDY.write_files(tmp_path / "study", FIRST_RUN)
    with TABLE.stage_file(tmp_path / "table") as staging_path:
        assert get_mode(staging_path.parent) == 0o700
        staging_path.unlink()  # Some libraries replace the file instead of writing into it.
        staging_path.write_bytes(b"ours")
    assert {(path.is_dir(), get_mode(path)) for path in tmp_path.rglob("*")} == {(True, 0o700), (False, 0o600)}


@unix_only
@pytest.mark.usefixtures("default_umask")
def test_an_existing_output_directory_keeps_its_permissions(tmp_path):
    tmp_path.chmod(0o755)
    STUDY.write_files(tmp_path, FIRST_RUN)
    assert (get_mode(tmp_path), get_mode(tmp_path / "results.csv")) == (0o755, 0o600)


@unix_only
@pytest.mark.usefixtures("default_umask")
def test_a_shareable_output_follows_the_umask_and_a_stricter_replaced_file(tmp_path):
    output, path = DirectoryOutput("export", ("model.onnx",), mode=0o666), tmp_path / "export/model.onnx"
    with output.stage_files(path.parent) as staging_directory:
        assert get_mode(staging_directory.parent) == 0o755  # On Windows, files inherit from this directory.
    output.write_files(path.parent, {path.name: b"graph"})
    assert (get_mode(path.parent), get_mode(path)) == (0o755, 0o644)
    path.chmod(0o600)
    output.write_files(path.parent, {path.name: b"graph"})
    assert get_mode(path) == 0o600
