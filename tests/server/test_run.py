import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from sobervoice.errors import SobervoiceError
from sobervoice.features import voiceprint
from sobervoice.server import hosting
from sobervoice.server.run import serve
from tests.server.live_server import run_serve_command, wait_until
from tests.server.payloads import build_form, concatenate_clips


def test_a_public_address_is_refused_before_it_is_bound(monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("bound"))
    with pytest.raises(SobervoiceError, match="--token"):
        serve(host="0.0.0.0")
    with pytest.raises(SobervoiceError, match="ASCII"):
        serve(token="geheim ü")
    with pytest.raises(SobervoiceError, match="at least 1"):
        serve(workers=0)


def test_a_port_in_use_is_one_line():
    with (
        socket.create_server(("127.0.0.1", 0)) as occupied_socket,
        pytest.raises(SobervoiceError, match="another --port"),
    ):
        serve(port=occupied_socket.getsockname()[1])


@pytest.fixture(scope="module")
def server(tmp_path_factory, ann_profile):
    """The command with two workers. It must exit cleanly on SIGINT, and write nothing but its request log."""
    directory = tmp_path_factory.mktemp("workers")
    ann_profile.save(directory / "profiles/Zelda.profile.json")
    options = ("--workers", 2, "--false-alarms", 0.01, "--profiles", directory / "profiles")
    with (
        run_serve_command(directory / "log", *options, SOBERVOICE_TOKEN="s3cret") as (url, process),
        ExitStack() as clients,
    ):
        workers = {}

        def connect_to_both_workers():
            """Open one more keep-alive connection, and return whether each worker has one."""
            client = clients.enter_context(
                httpx.Client(
                    base_url=url, headers={"Authorization": "Bearer s3cret"}, timeout=120, trust_env=False, verify=False
                )
            )
            address = client.get("/health").extensions["network_stream"].get_extra_info("client_addr")
            for child in psutil.Process(process.pid).children():
                if any(connection.raddr == address for connection in child.net_connections()):
                    workers[child] = client
            return len(workers) == 2

        wait_until(connect_to_both_workers)
        yield SimpleNamespace(url=url, log=directory / "log", workers=list(workers), clients=list(workers.values()))
    assert process.returncode == 0
    assert not psutil.wait_procs(list(workers), 10)[1]
    assert all(line.startswith('{"time"') for line in (directory / "log").read_text().splitlines())


def get_metric(client, name, **labels):
    samples = (
        sample for family in text_string_to_metric_families(client.get("/metrics").text) for sample in family.samples
    )
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


def test_without_the_voice_model_the_server_starts_with_a_warning(monkeypatch, tmp_path, caplog):
    def raise_network_error(*_):
        raise SobervoiceError("No network.")

    apps = []
    monkeypatch.setenv("SOBERVOICE_MODELS", str(tmp_path / "models"))
    monkeypatch.setattr(voiceprint, "ensure_voiceprint_graph", raise_network_error)
    monkeypatch.setattr(hosting, "run_server", lambda app_factory, **_: apps.append(app_factory()))
    serve(profiles=tmp_path)
    assert (len(apps), caplog.messages) == (1, ["Profiles cannot be used yet. No network."])


def test_every_worker_has_the_budget(server):
    assert [client.get("/about").json()["false_alarms"] for client in server.clients] == [0.01, 0.01]


def test_workers_that_extend_one_profile_at_once_lose_nothing(server, clips_by_day):
    first, second = server.clients
    clips = first.get("/profiles").json()[0]["clips"]
    with ThreadPoolExecutor(6) as pool:
        statuses = pool.map(
            lambda client, clip: client.post("/profiles/Zelda?extend=true", files=build_form([clip])).status_code,
            [first, second] * 3,
            clips_by_day[1],
        )
        assert list(statuses) == [201] * 6
    assert second.get("/profiles").json()[0]["clips"] == clips + 6


def test_metrics_add_up_over_workers_and_neither_they_nor_the_log_name_anyone(server, clips_by_day):
    first, second = server.clients
    token = first.post("/profiles/Zelda/tokens").json()["token"]
    for client in (first, second, second):
        response = client.post(
            "/detect?profile=Zelda", files=build_form(clips_by_day[2][:1]), headers={"Authorization": f"Bearer {token}"}
        )
    first.get("/Zelda")
    first.request("ZELDA", "/health")
    with connect(f"{server.url.replace('http', 'ws')}/stream?profile=Zelda&token={token}", proxy=None) as stream:
        stream.send(concatenate_clips(clips_by_day[2][:2])[:96_000].tobytes())
        stream.send("end")
        assert list(stream)
    wait_until(lambda: get_metric(first, "sobervoice_requests_total", route="/stream", status="1000") == 1)
    for client in server.clients:
        assert get_metric(client, "sobervoice_requests_total", route="/detect", status="200") == 3
        assert get_metric(client, "sobervoice_audio_seconds_total", source="stream") == pytest.approx(6)
    log = server.log.read_text()
    assert [line["status"] for line in map(json.loads, log.splitlines()) if line["route"] == "/detect"] == [200] * 3
    for private_value in ("zelda", "s3cret", token, "day3", "signs", response.json()["verdict"], "127.0.0.1"):
        assert private_value not in (log + first.get("/metrics").text).lower()


def test_a_killed_worker_is_replaced_and_its_streams_are_no_longer_counted(server):
    client = server.clients[0]

    def count_open_streams():
        return get_metric(client, "sobervoice_requests_in_progress", route="/stream")

    with connect(f"{server.url.replace('http', 'ws')}/stream?token=s3cret", proxy=None) as stream:
        assert count_open_streams() == 1
        [killed_worker] = [
            worker
            for worker in server.workers
            if stream.local_address in [connection.raddr for connection in worker.net_connections()]
        ]
        parent, client = (
            killed_worker.parent(),
            httpx.Client(base_url=server.url, headers=client.headers, timeout=120, trust_env=False, verify=False),
        )
        process_count = len(parent.children())
        killed_worker.kill()
    with client:
        wait_until(lambda: count_open_streams() == 0)
    assert (killed_worker in parent.children(), len(parent.children())) == (False, process_count)
