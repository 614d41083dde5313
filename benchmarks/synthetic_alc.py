"""Write directory trees in the layouts of the Alcohol Language Corpus, with synthetic metadata and audio."""

import json
import shutil
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.synthetic_voice import SyntheticVoice

LAYOUTS = ("clarin", "clarin-zipped", "bas", "bas-dvd", "flat")

# Maps an item of the set of 30 to the sober item with the same prompt. The order interleaves the speaking styles.
# fmt: off
SOBER_ITEM_BY_SHORT_ITEM = {
    1: 1, 2: 34, 21: 41, 4: None, 7: 23, 23: 59, 3: 32, 5: 30, 6: 26, 8: 8, 9: 29, 10: 10, 11: 31, 12: 12,
    13: 13, 14: 14, 15: 15, 16: 36, 17: 24, 18: 38, 19: 19, 20: 20, 22: 42, 24: 51, 25: 46, 26: 55, 27: 48,
    28: 49, 29: 50, 30: 60,
}
# fmt: on
_UNMATCHED_ITEMS = [item for item in range(1, 61) if item not in SOBER_ITEM_BY_SHORT_ITEM.values()]
_CHALLENGE_LISTS = {"train": "TRAIN.TBL", "dev": "D1.TBL", "test": "TEST.TBL", "enrol": "D2.TBL"}
_BAC_FRACTIONS = ("0.00112", "0.00074", "0.00141", "0.0005", "0.00093", "0.00051", "0.00128", "0.00086", "0.00031")
_SESSION_COLUMNS = "SES RED RET SCD AGE SEX ACC REG ENV AAK BAK GES CES WEA"
_SPEAKER_COLUMNS = "SCD SEX AGE ACC DRH WEI HEI EDU PRO SMO COM"
_REJECTION_MARKS = ("false", "false 2nd", "spont")


@dataclass(frozen=True)
class ExpectedUtterance:
    """The values that a reader must return for one written utterance."""

    id: str
    stem: str  # The accepted take's headset recording.
    speaker: str
    split: str
    bac_permille: float
    positive: bool
    drinking: bool


def write_alc(
    root: Path,
    layout: str = "clarin",
    *,
    speakers: tuple[int, int, int] = (4, 2, 2),
    items: int = 5,
    mean_duration_s: float = 2.0,
    rate_hz: int = 44_100,
    extras: bool = True,
    enrol: bool = True,
    far: bool = False,
) -> list[ExpectedUtterance]:
    """Write a copy under `root`, with the speaker counts `speakers` in train, dev and test; return its utterances.

    A drinking session has `items` recordings and a sober one twice as many. `extras` adds retakes, an
    unlisted speaker, and control sessions for the first speakers of train and test; `enrol` adds D2.
    """
    writer = _AlcWriter(Path(root), layout, rate_hz, mean_duration_s, retakes=extras, far=far)
    short_items = list(SOBER_ITEM_BY_SHORT_ITEM)[:items]
    sober_items = [SOBER_ITEM_BY_SHORT_ITEM[item] or _UNMATCHED_ITEMS[-1] for item in short_items]
    splits = [split for split, count in zip(_CHALLENGE_LISTS, speakers, strict=False) for _ in range(count)]
    for index, split in enumerate(splits + ["unlisted"] * extras):
        speaker_fields = _create_speaker_fields(index + 6)
        writer.tables["SPEAEXT.TBL"].append("\t".join(speaker_fields[column] for column in _SPEAKER_COLUMNS.split()))
        second_car = index % 3 == 2
        bac = _BAC_FRACTIONS[index % len(_BAC_FRACTIONS)]
        unmatched_splits = dict.fromkeys(_UNMATCHED_ITEMS[:items], "enrol" if split == "test" else split)
        sober_splits = dict.fromkeys(sober_items, split) | (unmatched_splits if enrol or split != "test" else {})
        writer.write_session(speaker_fields, 1 + 2 * second_car, bac, dict.fromkeys(short_items, split))
        writer.write_session(speaker_fields, 2 + 2 * second_car, "0.0", sober_splits)
        if extras and split in ("train", "test") and index == splits.index(split):
            writer.write_session(speaker_fields, 5 + second_car, "0.0", dict.fromkeys(short_items, "control"))
    writer.write_tables()
    return sorted(writer.utterances, key=lambda utterance: utterance.id)


def write_full_size_alc(root: Path) -> list[ExpectedUtterance]:
    """Write a copy of the challenge's size under `root`: 12,360 utterances, 38 hours and 12 GB."""
    return write_alc(root, speakers=(60, 44, 50), items=30, mean_duration_s=11.07, extras=False, enrol=False)


def _create_speaker_fields(number: int) -> dict[str, str]:
    values = [number, "FM"[number % 2], 21 + number * 7 % 45, ("BY", "NW", "HE")[number % 3]]
    values += [("light", "moderate", "heavy")[number % 3], 54 + number * 3 % 40, 160 + number * 5 % 35]
    values += ["Abitur", "Bäcker", "YNN"[number % 3], 'says "grüß Gott']
    return dict(zip(_SPEAKER_COLUMNS.split(), map(str, values), strict=True))


class _AlcWriter:
    def __init__(self, root: Path, layout: str, rate_hz: int, mean_s: float, retakes: bool, far: bool) -> None:
        if layout not in LAYOUTS:
            raise ValueError(f"layout={layout!r} must be one of {LAYOUTS}")
        self.root, self.layout, self.rate_hz, self.mean_s = root, layout, rate_hz, mean_s
        self.retakes, self.far, self.full_edition = retakes, far, layout.startswith("bas")
        self.utterances: list[ExpectedUtterance] = []
        self.tables = defaultdict(list)
        self.tables["SESSEXT.TBL"].append("\t".join(_SESSION_COLUMNS.split()))
        self.tables["SPEAEXT.TBL"].append("\t".join(_SPEAKER_COLUMNS.split()))

    def write_session(self, speaker_fields: dict[str, str], digit: int, bac: str, splits: dict[int, str]) -> None:
        number, drinking = int(speaker_fields["SCD"]), digit in (1, 3)
        session, bac_permille = f"{digit}{number:03}", round(float(bac) * 1000, 2)
        values = speaker_fields | {"SES": session, "RED": "2008-05-05", "RET": "14:00", "REG": "Süd"}
        values |= {"ENV": "CAR_B" if digit in (3, 4, 6) else "CAR_A", "AAK": f"{float(bac) * 0.9:.5f}"}
        values |= {"BAK": bac, "GES": f"f{(number + digit) % 10 + 1}", "CES": f"r{(number + digit) % 4 + 1}"}
        values["WEA"] = "RAIN" if (number + digit) % 3 == 0 else "SUN"
        self.tables["SESSEXT.TBL"].append("\t".join(values[column] for column in _SESSION_COLUMNS.split()))
        labels = {name.lower(): values[name] for name in "AAK BAK SEX AGE ACC DRH GES CES WEA".split()}  # noqa: SIM905
        labels |= {"spn": f"{number:03}", "alc": "a" if drinking else "na" if digit < 5 else "cna"}
        voice = SyntheticVoice(number, speaker_fields["SEX"] == "F", bac_permille, self.rate_hz, digit)
        rng = np.random.default_rng(int(session))
        for position, (item, split) in enumerate(splits.items()):
            name, retaken = f"{number:03}{session}{item:03}", self.retakes and position == 1
            stem = f"{name}_h_{int(retaken):02}"
            # The first annotation has missing values, which a reader must take from the session's other annotations.
            missing_values = {"bak": "null", "ges": "???"} if position == 0 and len(splits) > 1 else {}
            self._write_take(
                stem,
                voice.synthesize(self._draw_duration_s(rng)),
                labels | {"item": f"{item:03}"} | missing_values,
                "true",
            )
            if retaken and self.full_edition:
                for take in (0, 2):
                    self._write_take(
                        f"{name}_h_{take:02}", voice.synthesize(0.5), {}, _REJECTION_MARKS[(number + take) % 3]
                    )
            positive = bac_permille > 0.5
            self.utterances.append(
                ExpectedUtterance(name, stem, f"{number:03}", split, bac_permille, positive, drinking)
            )
            if split in _CHALLENGE_LISTS:
                suffix, state = ("wav", "") if split == "test" else ("WAV", "\tI" if drinking else "\tS")
                path = f"BLOCK{digit}0/SES{session}/{stem}.{suffix}"
                self.tables[_CHALLENGE_LISTS[split]].append(f"{path}\t{'A' if positive else 'N'}{state}")

    def _draw_duration_s(self, rng: np.random.Generator) -> float:
        """Draw a log-normal duration. It is as skewed as ALC's if the mean is well above the 1.5 s minimum."""
        spread = 1.1 if self.mean_s > 5 else 0.3
        excess_s = max(self.mean_s - 1.5, 0.1) * rng.lognormal(-(spread**2) / 2, spread)
        return min(1.5 + excess_s * (1.055 if self.mean_s > 5 else 1), 62)  # The factor offsets the cap.

    def _write_take(self, stem: str, samples: np.ndarray, labels: dict[str, str], accepted: str) -> None:
        session = stem[3:7]
        directory = self.root / f"ses{session}"
        if self.full_edition:
            directory = self.root / f"DATA/BLOCK{session[0]}0/SES{session}"
            _write_latin1(directory / f"{stem}.par", f"LHD: Partitur 1.3\nACO: {accepted}\nLBD:\nORT: 0 schön\n")
        versions = [(stem, samples, labels)] + [(stem.replace("h", "m"), samples // 4, {})] * self.far
        for name, sound, annotated in versions:
            wav = directory / f"{name}.wav"
            annotation = directory / f"{name}_annot.json"
            if self.layout == "flat":
                wav, annotation = (
                    self.root / "Audio ä" / wav.name.upper(),
                    self.root / "notes" / annotation.name,
                )
            wav.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(wav, sound, self.rate_hz, "PCM_16")
            if self.layout == "bas":
                bundle = self.root / f"EMU/ALC_emuDB/BLOCK{session[0]}0_SES{session}_ses/{name}_bndl"
                annotation = bundle / annotation.name
                bundle.mkdir(parents=True)
                shutil.copy(wav, bundle)
            if self.layout != "bas-dvd":
                pairs = [{"name": key, "value": value} for key, value in annotated.items()]
                level = {"name": "utterance", "items": [{"id": 1, "labels": pairs}] if pairs else []}
                _write_latin1(annotation, json.dumps({"name": name, "levels": [level]}))

    def write_tables(self) -> None:
        for name, lines in self.tables.items():
            relative_path = f"{'DOC/IS2011CHALLENGE' if name in _CHALLENGE_LISTS.values() else 'TABLE'}/{name}"
            text = "\r\n".join([*lines, ""])
            if self.layout == "clarin-zipped":
                with zipfile.ZipFile(self.root / "CLARINDocu.zip", "a") as archive:
                    archive.writestr(f"CLARINDocu/{relative_path}", text.encode("latin-1"))
            else:
                _write_latin1(self.root / (name.lower() if self.layout == "flat" else relative_path), text)


def _write_latin1(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode("latin-1"))
