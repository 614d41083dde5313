"""Load-test the server on loopback with hundreds of real-time streams with profiles, and with slow uploads."""

import asyncio
import csv
import io
import json
import os
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
import psutil
import soundfile
import uvloop
from threadpoolctl import threadpool_limits
from websockets.asyncio.client import ClientConnection, connect
from websockets.frames import Frame, Opcode

from benchmarks.harness import SOBERVOICE_COMMAND, Timing, run_benchmarks
from sobervoice import Detector, Monitor, load_audio
from sobervoice.audio.samples import RATE_HZ

CHUNK_S = 0.1
PAUSE_S = 0.8
STAGGER_S = 4.0
TICKS_PER_CHUNK = 5
ENROLMENT_CLIP_COUNT = 14  # of a speaker's 20
UPLOAD_S = 10.0  # the duration of an upload's audio, and of its transfer


@dataclass(frozen=True)
class PreparedStream:
    """Hold a speaker's audio as serialized WebSocket frames, so that the load generator uses little CPU time."""

    name: str
    pcm: np.ndarray
    frames: list[bytes]
    expected_readings: list[tuple[float, str]]  # the time_s and verdict of each, from a monitor without load
    due_times_s: list[float]  # when the audio that completes each reading has been spoken


def benchmark_server(data_directory: Path, quick: bool) -> list[Timing]:
    """Measure the latency of 300 and 500 streams, and the time for 100 slow uploads."""
    speaker_count, duration_s, stream_counts, upload_count = (2, 10, [4], 4) if quick else (10, 20, [300, 500], 100)
    with tempfile.TemporaryDirectory() as profile_directory:
        speakers = _list_speaker_clips(data_directory)[:speaker_count]
        streams = [_prepare_stream(name, paths, Path(profile_directory), duration_s) for name, paths in speakers]
        with _start_server(profile_directory) as (port, server):
            timings = [uvloop.run(_measure_streams(port, server, streams, count)) for count in stream_counts]
            return [*timings, uvloop.run(_measure_slow_uploads(port, streams, upload_count))]


def _list_speaker_clips(data_directory: Path) -> list[tuple[str, list[Path]]]:
    paths_by_speaker = defaultdict(list)
    with (data_directory / "everyday.csv").open(encoding="utf-8") as table:
        for row in csv.DictReader(table):
            paths_by_speaker[row["speaker"]].append(data_directory / row["path"])
    return list(paths_by_speaker.items())


def _prepare_stream(name: str, paths: list[Path], profile_directory: Path, duration_s: int) -> PreparedStream:
    """Save a profile of the first `paths`, and build a stream of `duration_s` from the rest."""
    padding = (0, round(PAUSE_S * RATE_HZ))
    speech = np.concatenate([np.pad(load_audio(path), padding) for path in paths[ENROLMENT_CLIP_COUNT:]])
    pcm = (np.clip(np.resize(speech, duration_s * RATE_HZ), -1, 1) * 32767).astype("<i2")
    chunks = pcm.reshape(-1, round(CHUNK_S * RATE_HZ))
    with threadpool_limits(1):
        profile = Detector.builtin().enrol(paths[:ENROLMENT_CLIP_COUNT])
        monitor = Monitor(profile=profile)
        numbered_readings = [
            (number, reading) for number, chunk in enumerate(chunks, 1) for reading in monitor.push(chunk)
        ]
        numbered_readings += [(len(chunks) + 1, reading) for reading in monitor.finish()]
    profile.save(profile_directory / f"{name}.profile.json")
    frames = [*(Frame(Opcode.BINARY, chunk.tobytes()) for chunk in chunks), Frame(Opcode.TEXT, b"end")]
    return PreparedStream(
        name,
        pcm,
        [frame.serialize(mask=True) for frame in frames],
        [(reading.time_s, reading.verdict) for _, reading in numbered_readings],
        [number * CHUNK_S for number, _ in numbered_readings],
    )


@contextmanager
def _start_server(profile_directory: str) -> Iterator[tuple[int, psutil.Process]]:
    options = ("--port", "0", "--profiles", profile_directory, "--workers", str(os.cpu_count()))
    command = [*SOBERVOICE_COMMAND, "serve", *options]
    environment = os.environ | {"SOBERVOICE_TOKEN": ""}
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            port = re.findall(r"http://127\.0\.0\.1:(\d+)", server.stdout.readline().decode())[0]
            yield int(port), server
        finally:
            server.terminate()


def _get_cpu_time_s(server: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in [server, *server.children()])


async def _wait_until_idle(server: psutil.Process) -> None:
    """Wait until `server` uses under 2 % of a core: its workers have started, or finished the previous load."""
    previous_cpu_s = -1.0
    while (cpu_s := _get_cpu_time_s(server)) > previous_cpu_s + 0.02:
        previous_cpu_s = cpu_s
        await asyncio.sleep(1)


async def _measure_streams(port: int, server: psutil.Process, streams: list[PreparedStream], count: int) -> Timing:
    """Play `count` streams. Latency is measured from the scheduled send time, which avoids coordinated omission."""
    await _wait_until_idle(server)
    active_streams = [streams[index % len(streams)] for index in range(count)]
    tick_s = CHUNK_S / TICKS_PER_CHUNK
    first_ticks = np.random.default_rng(0).integers(STAGGER_S / tick_s, size=count)
    async with AsyncExitStack() as connections:
        urls = [f"ws://127.0.0.1:{port}/stream?profile={stream.name}" for stream in active_streams]
        sockets = [await connections.enter_async_context(connect(url, proxy=None, ping_interval=None)) for url in urls]
        schedule = defaultdict(list)
        for socket, stream, first_tick in zip(sockets, active_streams, first_ticks, strict=True):
            for number, frame in enumerate(stream.frames, 1):
                schedule[int(first_tick) + number * TICKS_PER_CHUNK].append((socket.transport, frame))
        await _wait_until_idle(server)
        server_before_s, generator_before_s, start_s = _get_cpu_time_s(server), process_time(), perf_counter()
        receiving = asyncio.gather(*map(_receive_messages, sockets))
        for tick, frames in sorted(schedule.items()):
            await asyncio.sleep(start_s + tick * tick_s - perf_counter())
            for transport, frame in frames:
                transport.write(frame)
        messages_by_stream = await receiving
    audio_s = sum(len(stream.pcm) for stream in active_streams) / RATE_HZ
    server_ms = 1000 * (_get_cpu_time_s(server) - server_before_s) / audio_s
    generator_ms = 1000 * (process_time() - generator_before_s) / audio_s
    latencies_s, after_speech_s = [], []
    for stream, first_tick, messages in zip(active_streams, first_ticks, messages_by_stream, strict=True):
        if [(message.get("time_s"), message.get("verdict")) for _, message in messages] != stream.expected_readings:
            raise RuntimeError(f"The readings of stream {stream.name} differ under load: {messages}")
        arrival_times_s = np.array([time for time, _ in messages]) - start_s - first_tick * tick_s
        latencies_s.extend(arrival_times_s - stream.due_times_s)
        after_speech_s.extend(arrival_times_s - [time_s for time_s, _ in stream.expected_readings])
    memory_mb = sum(process.memory_info().rss for process in [server, *server.children()]) / 1e6
    return Timing(
        f"{count} real-time streams with profiles: 95th percentile of the delay from audio to its reading",
        float(np.percentile(latencies_s, 95)),
        note=f"{np.mean(np.less(latencies_s, 1)):.1%} of {len(latencies_s)} readings within 1 s, all as without load; "
        "measured from the last word, with the pause that ends an utterance, "
        f"{np.mean(np.less(after_speech_s, 1)):.1%}, and 95 % within {np.percentile(after_speech_s, 95):.2f} s. "
        f"CPU for a second of audio: server {server_ms:.2f} ms, generator {generator_ms:.2f} ms; {memory_mb:.0f} MB",
    )


async def _receive_messages(socket: ClientConnection) -> list[tuple[float, dict]]:
    """Return the arrival time and content of each message, except the stream's final summary."""
    messages = [(perf_counter(), json.loads(message)) async for message in socket]
    return [(time_s, message) for time_s, message in messages if not message.get("summary")]


async def _measure_slow_uploads(port: int, streams: list[PreparedStream], count: int) -> Timing:
    start_s = perf_counter()
    statuses = await asyncio.gather(*(_upload_slowly(port, streams[index % len(streams)]) for index in range(count)))
    return Timing(
        f"{count} uploads at once, each {UPLOAD_S:g} s of speech that takes as long to arrive: until the last answer",
        perf_counter() - start_s,
        note=f"{statuses.count(200)} of {count} got a reading",
    )


async def _upload_slowly(port: int, stream: PreparedStream) -> int:
    wav_file = io.BytesIO()
    soundfile.write(wav_file, stream.pcm[: round(UPLOAD_S * RATE_HZ)], RATE_HZ, format="WAV")
    body = np.frombuffer(wav_file.getvalue(), np.uint8)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    header = f"POST /detect?profile={stream.name} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    writer.write(header.encode())
    for part in np.array_split(body, 20):
        await asyncio.sleep(UPLOAD_S / 20)
        writer.write(part.tobytes())
    status = int((await reader.readline()).split()[1])
    writer.close()
    return status


if __name__ == "__main__":
    run_benchmarks(benchmark_server)
