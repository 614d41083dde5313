import json

import pytest

from sobervoice.detection.monitor import Monitor
from tests.server.payloads import concatenate_clips, receive_until_closed


def test_interleaved_streams_are_independent_of_each_other_and_of_failing_ones(
    enrolled_client, ann_profile, clips_by_day
):
    client = enrolled_client
    recordings, chunk_sizes = [concatenate_clips(day[:5]) for day in clips_by_day[1:]], (4097, 1281)
    with (
        client.websocket_connect("/stream?profile=ann") as first,
        client.websocket_connect("/stream?profile=ann") as second,
    ):
        for step in range(
            max(pcm.nbytes // chunk_size + 1 for pcm, chunk_size in zip(recordings, chunk_sizes, strict=True))
        ):
            for socket, pcm, chunk_size in zip((first, second), recordings, chunk_sizes, strict=True):
                socket.send_bytes(pcm.tobytes()[step * chunk_size : (step + 1) * chunk_size])
            if step == 50:
                with client.websocket_connect("/stream") as dropped:
                    dropped.send_bytes(recordings[0].tobytes())
                with client.websocket_connect("/stream") as faulty:
                    faulty.send_text("not audio")
                    assert receive_until_closed(faulty)[1] == 1008
        for socket, pcm in zip((first, second), recordings, strict=True):
            socket.send_text("end")
            monitor = Monitor(profile=ann_profile)
            expected = [json.loads(reading.to_json()) for reading in monitor.push(pcm) + monitor.finish()]
            assert len(expected) >= 3
            expected.append(json.loads(monitor.summary().to_json()) | {"summary": True})
            assert receive_until_closed(socket) == (expected, 1000)


@pytest.mark.parametrize(
    ("query", "chunks", "code", "message"),
    [
        ("?rate=fast", [], 1008, "rate in Hz"),
        ("?rate=16", [], 1008, "rate in Hz"),
        ("?profile=nobody", [], 1008, "no profile"),
        ("?sample_rate=48000", [], 1008, "sample_rate"),
        ("", [], 1008, "No audio came"),
        ("", [bytes(20_002)], 1009, "limit of 20,000 bytes"),
        ("", [bytes(20_000)] * 2, 1009, "ends after 1 s"),
    ],
)
def test_a_rejected_stream_gets_the_reason(create_client, query, chunks, code, message):
    client = create_client(chunk_bytes=20_000, stream_audio_s=1, stream_idle_s=30 if chunks else 0.05)
    with client.websocket_connect(f"/stream{query}") as socket:
        for chunk in chunks:
            socket.send_bytes(chunk)
        [error], close_code = receive_until_closed(socket)
    assert (close_code, message in error["error"]) == (code, True)


def test_streams_are_counted_and_a_dropped_one_releases_its_slot(create_client):
    client = create_client(streams=1)
    with client.websocket_connect("/stream"), client.websocket_connect("/stream") as second:
        assert receive_until_closed(second)[1] == 1013
    with client.websocket_connect("/stream") as third:
        third.send_text("end")
        [summary], code = receive_until_closed(third)
        assert (summary["summary"], summary["reason_code"], code) == (True, "no_speech", 1000)
