"""The `day` of an enrolment."""

from datetime import date

import pytest

from sobervoice import Detector
from tests.server.payloads import build_form

MONDAY, TUESDAY = "2026-03-02", "2026-03-03"


def list_sittings(profile):
    return [(sitting["day"], sitting["clips"]) for sitting in profile["sittings"]]


def test_a_day_for_each_file_gives_the_reading_of_the_library(client, clips_by_day):
    clips, recording_days = clips_by_day[0][:4] + clips_by_day[1][:4], [MONDAY] * 4 + [TUESDAY] * 4
    files = [("audio", ("notes.txt", b"text")), *build_form(clips)]
    enrolment = client.post("/profiles/ann", files=files, data={"day": ["2026-01-01", *recording_days]}).json()
    [listed_profile] = client.get("/profiles").json()
    assert list_sittings(enrolment) == list_sittings(listed_profile) == [(MONDAY, 4), (TUESDAY, 4)]
    detector = Detector.builtin()
    expected = detector.detect_together(clips_by_day[2][:3], profile=detector.enrol(clips, day=recording_days))
    reading = client.post("/detect?profile=ann&together=true", files=build_form(clips_by_day[2][:3])).json()
    assert (reading["verdict"], reading["score"]) == (expected.verdict, pytest.approx(expected.score))


def test_one_day_applies_to_all_files_and_defaults_to_today(enrolled_client, clips_by_day):
    url = "/profiles/ann?extend=true"
    enrolled_client.post(url, files=build_form(clips_by_day[1][:2]), data={"day": MONDAY})
    enrolled_client.post(f"{url}&day={TUESDAY}", content=clips_by_day[1][2].read_bytes())
    profile = enrolled_client.post(url, files=build_form(clips_by_day[1][3:4])).json()
    assert list_sittings(profile)[1:] == [(MONDAY, 2), (TUESDAY, 1), (date.today().isoformat(), 1)]


@pytest.mark.parametrize("day", ["", "monday", "2026-02-30", "02/03/2026", "2999-01-01", [MONDAY, TUESDAY]])
def test_an_invalid_day_is_rejected_and_nothing_is_stored(client, clips_by_day, day):
    response = client.post("/profiles/ann", files=build_form(clips_by_day[0][:3]), data={"day": day})
    assert (response.status_code, "day" in response.json()["error"]) == (422, True)
    assert client.get("/profiles").json() == []
