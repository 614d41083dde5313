import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from sobervoice import Detector, Monitor
from tests.server.docs_examples import get_examples
from tests.server.payloads import concatenate_clips, encode_audio


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_curl_examples_run(live_server, clips_by_day, tmp_path):
    live_server.start(token="s3cret")
    for name, clips in {
        "monday.m4a": clips_by_day[0],
        "tuesday.m4a": clips_by_day[1],
        "tonight.m4a": clips_by_day[2],
    }.items():
        (tmp_path / name).write_bytes(encode_audio(concatenate_clips(clips)))
    environment = os.environ | {"SOBERVOICE_TOKEN": "s3cret", "no_proxy": "*"}
    responses = []
    for command in (
        "".join(get_examples("sh")).replace("\\\n", "").replace(":8000", f":{live_server.port}").splitlines()
    ):
        stdout = subprocess.check_output(f"{command} -sS --fail", shell=True, cwd=tmp_path, env=environment)
        responses.append(json.loads(stdout))
        environment["PHONE_TOKEN"] = responses[-1].get("token", "")
    created, extended, reading, _, scoped_reading = responses
    assert (len(created["sittings"]), len(extended["sittings"])) == (1, 2)
    expected = Detector.builtin().detect(tmp_path / "tonight.m4a", profile=live_server.profiles / "ann.profile.json")
    for response in (reading, scoped_reading):
        assert (response["verdict"], response["score"]) == (expected.verdict, pytest.approx(expected.score))


def test_the_websocket_example_gets_every_reading_of_a_long_drive(
    live_server, clips_by_day, ann_profile, tmp_path, monkeypatch, capsys
):
    """A client that reads nothing until it has sent everything stalls after 16 readings."""
    ann_profile.save(live_server.profiles / "ann.profile.json")
    drive = np.tile(concatenate_clips(clips_by_day[1] + clips_by_day[2]), 2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    drive.tofile("drive.pcm")
    [example] = get_examples("python")
    exec(example.replace(":8000", f":{live_server.port}"), {})
    monitor = Monitor(profile=ann_profile)
    expected = monitor.push(drive) + monitor.finish() + [monitor.summary()]
    readings = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert len(expected) > 32
    assert [(reading["time_s"], reading["verdict"]) for reading in readings] == [
        (reading.time_s, reading.verdict) for reading in expected
    ]
