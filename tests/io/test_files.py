import os
import signal
import subprocess
import sys

import pytest

from sobervoice.errors import SobervoiceError
from sobervoice.io import files

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs Unix signals, links and permissions")

LONG_RUNNING_COMMAND = """
import sys, time
from sobervoice import cli
from sobervoice.io import files

@cli.app.command()
def run_job(out: str):
    with files.create_scratch_directory() as scratch, files.write_atomically(out) as staging_path:
        (scratch / "features").write_text("speech")
        staging_path.write_text("half")
        print("working", flush=True)
        time.sleep(60)

cli.main()
"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_stopped_command_leaves_no_temporary_files_after_the_next_run(tmp_path, monkeypatch, name):
    monkeypatch.setenv("SOBERVOICE_CACHE", str(tmp_path / "cache"))
    out = tmp_path / "out.txt"

    def run_second_command():
        with files.create_scratch_directory(), files.write_atomically(out) as staging_path:
            staging_path.write_text("whole")

    def read_contents():
        return sorted(path.read_text() for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock")

    command = [sys.executable, "-c", LONG_RUNNING_COMMAND, "run-job", out]
    restore_sighup = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # noqa: E731 (the tests may run under nohup)
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=restore_sighup) as process:
        process.stdout.readline()
        run_second_command()
        assert read_contents() == ["half", "speech", "whole"]  # A running command keeps its files.
        process.send_signal(signal.Signals[name])
    if name == "SIGKILL":
        run_second_command()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "cache", out]


@pytest.fixture
def fallback_cache(tmp_path, monkeypatch):
    """The fallback cache's path, with HOME set to a file, below which even root can create nothing."""
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    for name in ("SOBERVOICE_CACHE", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    return tmp_path / "tmp" / f"sobervoice-cache-{os.geteuid()}"


def test_without_a_home_the_cache_is_a_private_temporary_directory(fallback_cache):
    assert files.get_cache_directory() == fallback_cache
    fallback_cache.chmod(0o777)
    with pytest.raises(SobervoiceError, match="set SOBERVOICE_CACHE"):
        files.get_cache_directory()


def test_a_file_in_a_read_only_cache_is_still_found(fallback_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "image"))
    model = files.find_cached_path("model.onnx")
    model.touch()
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))
    assert files.find_cached_path("model.onnx") == model
    assert files.find_cached_path("other.onnx").parent == fallback_cache


@pytest.mark.parametrize("has_cache", [True, False])
def test_kernels_run_from_a_read_only_install(fallback_cache, tmp_path, monkeypatch, has_cache):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "kernels.py").write_text(
        "from sobervoice.io.jit import compile_kernel\n"
        "@compile_kernel()\ndef double_value(value): return 2 * value\nprint(double_value(21))"
    )
    if not has_cache:
        monkeypatch.setenv("SOBERVOICE_CACHE", str(tmp_path / "home" / "cache"))
    assert subprocess.check_output([sys.executable, tmp_path / "kernels.py"], text=True) == "42\n"
    assert any(fallback_cache.rglob("*.nbc")) == has_cache
