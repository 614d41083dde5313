import os
import shutil
import subprocess
import sys

import pytest

_NETWORK_SYSCALLS = "connect,sendto,sendmsg,sendmmsg"

DETECTION_SCRIPT = """
import sys
import sobervoice
readings = list(sobervoice.detect([sys.argv[1]] * 2, jobs=1))
assert all(reading.speech_s for reading in readings)

from sobervoice.parallel.pool import map_on_pool
list(map_on_pool(lambda path: sobervoice.Detector.builtin().detect(path).speech_s, [sys.argv[1]] * 2, 2))
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, to see what native code does")
def test_a_run_leaves_nothing_in_an_empty_home_and_tries_no_connection(tmp_path, voice01):
    home, trace = tmp_path / "home", tmp_path / "trace"
    home.mkdir()
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR") if name in os.environ}
    # The calls are made to fail, so nothing leaves this machine even if the test does.
    strace_command = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        trace,
        f"--trace={_NETWORK_SYSCALLS}",
        f"--inject={_NETWORK_SYSCALLS}:error=ENETDOWN",
    ]
    program = [sys.executable, "-c", DETECTION_SCRIPT, voice01[1][0]]
    subprocess.run([*strace_command, *program], env=environment | {"HOME": str(home), "TMPDIR": str(home)}, check=True)
    assert "AF_INET" not in trace.read_text()
    assert not [path for path in home.rglob("*") if path.is_file()]


@pytest.mark.parametrize("first_module", ["sobervoice", "huggingface_hub.constants"])
def test_hugging_face_telemetry_is_disabled_in_either_import_order(first_module):
    program = (
        f"import os, {first_module}, sobervoice, huggingface_hub.constants as hub\n"
        "print(hub.HF_HUB_DISABLE_TELEMETRY, os.environ['DISABLE_SAFETENSORS_CONVERSION'])"
    )
    environment = {
        name: value for name, value in os.environ.items() if "DISABLE_" not in name and name != "DO_NOT_TRACK"
    }
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).split() == ["True", "1"]
