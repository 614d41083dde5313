"""Request bodies and WebSocket helpers."""

import io
import json
from functools import cache

import numpy as np
import soundfile
from starlette.websockets import WebSocketDisconnect

from sobervoice.audio.loading import load_audio

_load_clip = cache(load_audio)


def build_form(paths):
    return [("audio", (path.name, path.read_bytes())) for path in paths]


def encode_audio(samples, rate_hz=16000, subtype="PCM_16", format="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate_hz, subtype, format=format)
    return file.getvalue()


def concatenate_clips(paths):
    """Return the clips as int16 samples, with a pause after each."""
    return (np.concatenate([np.pad(_load_clip(path), (0, 12000)) for path in paths]) * 32767).astype(np.int16)


def can_open_stream(client, query="", **headers):
    try:
        with client.websocket_connect(f"/stream{query}", headers=headers):
            return True
    except WebSocketDisconnect:
        return False


def receive_until_closed(socket):
    messages = []
    while (message := socket.receive())["type"] == "websocket.send":
        messages.append(json.loads(message["text"]))
    return messages, message["code"]
