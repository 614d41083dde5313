"""Draw the background of each utterance: its car, room, song, passenger, offsets and levels."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist
from struct import unpack

from numpy.random import default_rng

from sobervoice.data.cabin.bank import TEST_PART, RecordingBank
from sobervoice.data.cabin.clip import Clip, Layer, LoopSource, Mix
from sobervoice.data.cabin.conditions import (
    CLEAN,
    CONDITIONS,
    MEAN_SNR_DB,
    ROADS,
    ROOM_CONDITIONS,
    RT60_RANGES_S,
    SNR_DEVIATION_DB,
    Condition,
    parse_condition,
)
from sobervoice.data.cabin.recordings import Excerpt, find_recordings
from sobervoice.data.cabin.road_noise import RoadNoiseSource
from sobervoice.data.cabin.rooms import DEPOT, OFFICE, Room
from sobervoice.data.cabin.talk import Passenger, RadioSource, Talker, UtteranceSource
from sobervoice.data.cabin.trip import Playlist, Trip
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.errors import SobervoiceError, get_named_entry
from sobervoice.io.digests import derive_seed, hash_values
from sobervoice.io.files import PathLike

__all__ = ["TEST_PART", "Cabin"]

CARS_PER_PART = 12

_SONGS_PER_PART = 50
_NOISES_PER_PART = 16
_TALKERS_PER_PART = 60
_UTTERANCES_PER_TALKER = 12
_TRACKS_PER_TRIP = 40
_PASSENGER_ATTENUATION_DB = 6.0  # attenuation at twice the driver's distance from the microphone
_CAR_INTERIOR = Room(rt60_s=0.07, direct_db=3.0)
_DRAW_RANGE = 2**16
_NORMAL = NormalDist()


class Cabin:
    """A deterministic sampler of the backgrounds that a study mixes into speech.

    Parts 0 and 1 (the halves of train), 2 (dev) and 3 (test) have disjoint cars, rooms, songs and talkers.

    Args:
        noise: A directory of road noise recordings, which replace the generated noise.
        music: A directory of songs.
        seed: The seed of every draw.
        levels: The table of mean SNRs, "paper" or "physical".
        talk: A directory of speech for the passenger and the radio, with one subdirectory per speaker.
    """

    road_conditions = (CLEAN, *ROADS)

    def __init__(
        self,
        noise: PathLike | None = None,
        music: PathLike | None = None,
        seed: int = 0,
        levels: str = "paper",
        talk: PathLike | None = None,
    ) -> None:
        self.seed = seed
        self.levels = levels
        self._mean_snr_db = get_named_entry(MEAN_SNR_DB, levels, "levels")
        self.noise = _load_bank(noise, "--noise", _NOISES_PER_PART)
        self.music = _load_bank(music, "--music", _SONGS_PER_PART)
        self.talk = _load_bank(talk, "--talk", _TALKERS_PER_PART, is_grouped_by_speaker=True)
        self._sources: dict[tuple[int, str | None], Sequence[LoopSource]] = {}
        self._utterances: dict[int, Sequence[Utterance]] = {}
        self._talkers: dict[int, list[Talker]] = {}
        self._speaker_files: dict[tuple[int, str], set[Path]] = {}

    @property
    def inputs(self) -> list[Path]:
        """The paths of all background recordings."""
        return [path for bank in self._banks for path in bank.files.recordings]

    @property
    def notes(self) -> list[str]:
        """Notes on the files that were skipped in the background directories."""
        return [bank.files.note for bank in self._banks if bank.files.note]

    @property
    def _banks(self) -> list[RecordingBank]:
        return [bank for bank in (self.noise, self.music, self.talk) if bank]

    @property
    def conditions(self) -> tuple[str, ...]:
        """The in-car study's conditions, without those with music if there are no songs."""
        return tuple(CONDITIONS) if self.music else self.road_conditions

    @property
    def conditions_with_rooms(self) -> tuple[str, ...]:
        """The training conditions: `conditions`, and rooms with an RT60 from 0.2 to 1.0 s."""
        return (*self.conditions, *ROOM_CONDITIONS)

    @property
    def unavailable_conditions(self) -> tuple[str, ...]:
        """The in-car study's conditions that are not in `conditions`."""
        return tuple(name for name in CONDITIONS if name not in self.conditions)

    def draw_clip(self, utterance: Utterance, condition: str, part: int, epoch: int = 0) -> Clip:
        """Return `utterance` in `condition`, with backgrounds from `part`.

        The draw depends only on the seed, the utterance ID, `condition` and `epoch`.
        """
        mix = self._draw_mix(utterance.id, utterance, parse_condition(condition), part, epoch, SNR_DEVIATION_DB)
        return Clip(utterance, condition, mix)

    def trip(self, utterances: Sequence[Utterance], condition: str, part: int = TEST_PART, epoch: int = 0) -> Trip:
        """Join one speaker's utterances into a drive with one car or room, one SNR and one passenger.

        Args:
            utterances: The driver's utterances, in order. The first one's ID seeds the draw.
            condition: A condition name, such as "highway+passenger".
            part: The part that supplies the backgrounds.
            epoch: A number that selects another draw.
        """
        if not utterances:
            raise SobervoiceError("utterances is empty; a trip needs at least one utterance.")
        driver, seed = utterances[0], derive_seed(self.seed, utterances[0].id, epoch, "trip")
        mix = (
            self._draw_mix(f"trip/{driver.id}", driver, parse_condition(condition), part, epoch, SNR_DEVIATION_DB)
            or Mix()
        )

        def build_playlist(sources: Sequence[LoopSource], layer: Layer) -> Playlist:
            order = default_rng(seed).permutation(len(sources))[:_TRACKS_PER_TRIP]
            return Playlist(tuple(sources[index] for index in order), layer.ratio_db)

        backgrounds = [build_playlist([mix.noise.source], mix.noise)] if mix.noise else []
        if mix.music:
            backgrounds.append(build_playlist(self._get_sources(part, None), mix.music))
        if mix.radio:
            backgrounds.append(build_playlist(self._get_radio_sources(part, driver, mix.passenger), mix.radio))
        return Trip(tuple(utterances), condition, seed, mix.room, mix.passenger, tuple(backgrounds))

    def among(self, utterances: Iterable[Utterance], part: int = TEST_PART) -> Cabin:
        """Return a copy that draws passengers and radio talkers from `utterances`, unless `talk` was given.

        Args:
            utterances: The corpus's utterances in one part.
            part: That part.
        """
        cabin = copy(self)
        cabin._utterances, cabin._talkers, cabin._speaker_files = self._utterances | {part: tuple(utterances)}, {}, {}
        return cabin

    def draw_typical_mix(self, condition: str, speech_file: Path | None = None) -> Mix | None:
        """Draw `condition` from the test part at the mean SNR. The speaker of `speech_file` is never the passenger."""
        driver = Utterance("", speech_file, str(speech_file)) if speech_file else None
        return self._draw_mix("", driver, parse_condition(condition), TEST_PART, 0, deviation_db=0)

    def get_recording_digests(self, parts: Iterable[int]) -> frozenset[str]:
        """Return the digests of the background recordings in `parts`, for `select_for_testing`."""
        part_indices = tuple(parts)
        return frozenset().union(*(bank.get_digests(part_indices) for bank in self._banks))

    def select_for_testing(self, used: Collection[str]) -> Cabin:
        """Return a copy whose test part has every recording that has no digest in `used`."""
        cabin = copy(self)
        cabin.noise = self.noise and self.noise.select_for_testing(used)
        cabin.music = self.music and self.music.select_for_testing(used)
        cabin.talk = self.talk and self.talk.select_for_testing(used)
        cabin._sources, cabin._talkers = {}, {}
        return cabin

    def _draw_mix(
        self, draw_id: str, driver: Utterance | None, condition: Condition, part: int, epoch: int, deviation_db: float
    ) -> Mix | None:
        """Draw each component independently, so that `highway+passenger` has exactly the noise of `highway`."""
        if condition == Condition():
            return None
        random_bytes = bytes.fromhex(
            hash_values(self.seed, draw_id, Condition(condition.road, condition.music_db).name, epoch)
        )
        level, car, car_position, song, song_position, *_ = unpack("<8H", random_bytes)
        noise = music = radio = room = passenger = None
        if condition.road:
            snr_db = self._mean_snr_db[condition.road] + deviation_db * _NORMAL.inv_cdf((level + 0.5) / _DRAW_RANGE)
            noise = Layer(
                _select_item(self._get_sources(part, condition.road), car), car_position / _DRAW_RANGE, round(snr_db, 2)
            )
        if condition.music_db is not None:
            music = Layer(
                _select_item(self._get_sources(part, None), song), song_position / _DRAW_RANGE, condition.music_db
            )
        if condition.room:
            room = _draw_room(condition.room, derive_seed(self.seed, draw_id, epoch, int(part), condition.room))
        if condition.passenger:
            seed = derive_seed(self.seed, draw_id, epoch, "passenger")
            ratio_db = _PASSENGER_ATTENUATION_DB + deviation_db / 2 * default_rng(seed).standard_normal()
            talker = _select_item(self._get_other_talkers(part, driver), seed)
            passenger = Passenger(talker, _derive_passenger_room(room, seed), round(ratio_db, 2), seed)
        if condition.radio_db is not None:
            seed = derive_seed(self.seed, draw_id, epoch, "radio")
            station = _select_item(self._get_radio_sources(part, driver, passenger), seed // _DRAW_RANGE)
            radio = Layer(station, seed % _DRAW_RANGE / _DRAW_RANGE, condition.radio_db)
        return Mix(noise, music, radio, room, passenger)

    def _get_sources(self, part: int, road: str | None) -> Sequence[LoopSource]:
        """Return the noise sources of `road`, or the songs if `road` is None."""
        if (part, road) not in self._sources:
            if bank := self.noise if road else self.music:
                self._sources[part, road] = bank.select_excerpts(part, road, self.seed)
            elif road:
                cars = (derive_seed(self.seed, int(part), index) for index in range(CARS_PER_PART))
                self._sources[part, road] = [RoadNoiseSource(road, car) for car in cars]
            else:
                raise SobervoiceError("Conditions with music need songs; give a directory of them with --music.")
        return self._sources[part, road]

    def _get_other_talkers(self, part: int, driver: Utterance | None) -> list[Talker]:
        """Return the talkers of `part`, except for the speaker of `driver`."""
        if part not in self._talkers:
            self._talkers[part] = (
                _build_bank_talkers(self.talk, part, self.seed)
                if self.talk
                else _build_corpus_talkers(self._utterances.get(part, ()), self.seed)
            )
        if talkers := [
            talker for talker in self._talkers[part] if not (driver and self._is_driver(talker, driver, part))
        ]:
            return talkers
        raise SobervoiceError(
            "Conditions with a passenger or radio need the speech of someone other than the driver; "
            "give a directory of it with --talk."
        )

    def _is_driver(self, talker: Talker, driver: Utterance, part: int) -> bool:
        """Compare by file if `talk` was given, since that directory may contain the corpus's own recordings."""
        if not self.talk:
            return talker.speaker == driver.speaker
        if (part, driver.speaker) not in self._speaker_files:
            paths = (
                utterance.path for utterance in self._utterances.get(part, ()) if utterance.speaker == driver.speaker
            )
            self._speaker_files[part, driver.speaker] = {path.resolve() for path in (driver.path, *paths)}
        return not self._speaker_files[part, driver.speaker].isdisjoint(talker.files)

    def _get_radio_sources(self, part: int, driver: Utterance | None, passenger: Passenger | None) -> list[RadioSource]:
        talkers = self._get_other_talkers(part, driver)
        non_passengers = [talker for talker in talkers if not passenger or talker != passenger.talker]
        return [RadioSource(talker) for talker in non_passengers or talkers]


def _load_bank(
    source: PathLike | None, option: str, max_excerpts: int, *, is_grouped_by_speaker: bool = False
) -> RecordingBank | None:
    return (
        None
        if source is None
        else RecordingBank(option, *find_recordings(source, option), max_excerpts, is_grouped_by_speaker)
    )


def _select_item[T](choices: Sequence[T], draw: int) -> T:
    return choices[draw % len(choices)]


def _draw_room(name: str, seed: int) -> Room:
    if name not in RT60_RANGES_S:
        return replace({"office": OFFICE, "depot": DEPOT}[name], seed=seed)
    rng = default_rng(seed)
    rt60_s = round(round(rng.uniform(*RT60_RANGES_S[name]) * 20) / 20, 2)
    # The direct-to-reverberant ratio falls with RT60, and varies with the microphone distance.
    return Room(rt60_s, round(11 - 11 * rt60_s + rng.uniform(-4, 4), 1), seed)


def _derive_passenger_room(room: Room | None, seed: int) -> Room:
    """Return the passenger's impulse response parameters, further from the microphone than the driver's."""
    return (
        Room(room.rt60_s, room.direct_db - _PASSENGER_ATTENUATION_DB, seed)
        if room
        else replace(_CAR_INTERIOR, seed=seed)
    )


def _build_bank_talkers(bank: RecordingBank, part: int, seed: int) -> list[Talker]:
    excerpts_by_speaker: dict[str, list[Excerpt]] = {}
    for excerpt in bank.select_excerpts(part, None, seed):
        excerpts_by_speaker.setdefault(bank.get_group_key(excerpt.recording), []).append(excerpt)
    files = {
        speaker: [recording.path.resolve() for recording in bank.recordings if bank.get_group_key(recording) == speaker]
        for speaker in excerpts_by_speaker
    }
    return [
        Talker(speaker, tuple(excerpts), frozenset(files[speaker])) for speaker, excerpts in excerpts_by_speaker.items()
    ]


def _build_corpus_talkers(utterances: Iterable[Utterance], seed: int) -> list[Talker]:
    """Select utterances regardless of their labels, so that a passenger cannot leak the driver's label."""
    sources_by_speaker: dict[str, list[UtteranceSource]] = {}
    for utterance in sorted(utterances, key=lambda utterance: derive_seed(seed, utterance.id)):
        if len(sources := sources_by_speaker.setdefault(utterance.speaker, [])) < _UTTERANCES_PER_TALKER:
            with suppress(OSError):  # a missing file is reported when its utterance is scored
                sources.append(UtteranceSource(utterance, utterance.path.stat().st_mtime_ns))
    return [Talker(speaker, tuple(sources)) for speaker, sources in sources_by_speaker.items() if sources][
        :_TALKERS_PER_PART
    ]
