"""TextGrids written by Praat restrict an utterance to the participant's turns."""

import numpy as np
import parselmouth
import pytest
import soundfile
from parselmouth.praat import call

from sobervoice.data.corpus.read import read_corpus
from sobervoice.errors import CorpusError

TARGET, NONTARGET = [(1, 3, "ja, schön"), (6, 8, 'she said "no"')], [(0, 1, "Read this."), (4, 5, "Again.")]
EXPECTED_TURNS = ((1, 3), (6, 8))


def relabel_intervals(intervals, text):
    return [(start, end, text) for start, end, _ in intervals]


def write_textgrid(path, tiers, command="Save as text file", length_s=10):
    grid = parselmouth.TextGrid(0, length_s, ["bell"], ["bell"])
    for number, (name, intervals) in enumerate(tiers.items(), 2):
        call(grid, "Insert interval tier", number, name)
        for edge in {edge for interval in intervals for edge in interval[:2]} - {0, length_s}:
            call(grid, "Insert boundary", number, edge)
        for start, end, text in intervals:
            call(grid, "Set interval text", number, call(grid, "Get interval at time", number, (start + end) / 2), text)
    path.parent.mkdir(exist_ok=True)
    call(grid, command, str(path))


@pytest.fixture
def read_utterance(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.repeat(np.arange(10) / 16, 16000), 16000)

    def read_utterance(tiers=None, row="", **options):
        if tiers:
            write_textgrid(tmp_path / "a.TextGrid", tiers)
        (tmp_path / "all.csv").write_text(f"path,speaker,label,start_s,end_s,textgrid\na.wav,P07,drunk,{row}\n")
        return read_corpus(tmp_path / "all.csv", **options).utterances[0]

    return read_utterance


@pytest.mark.parametrize(
    ("tiers", "tier"),
    [
        ({"experimenter": NONTARGET, "Participant": TARGET}, None),
        ({"P07": TARGET, "P08": NONTARGET}, None),
        ({"P07 - words": TARGET, "P07 - phones": TARGET, "Interviewer - words": NONTARGET}, None),
        ({"Interviewer": NONTARGET, "Ann": TARGET, "words": TARGET + NONTARGET}, None),
        ({"speaker": relabel_intervals(TARGET, "participant") + relabel_intervals(NONTARGET, "experimenter")}, None),
        (
            {"turns": relabel_intervals(TARGET, "P") + relabel_intervals(NONTARGET, "E"), "words": TARGET + NONTARGET},
            None,
        ),
        ({"turns": relabel_intervals(TARGET, "P07")}, None),
        ({"A": NONTARGET, "B": TARGET}, "b"),
        ({"turns": relabel_intervals(TARGET, "spk2") + relabel_intervals(NONTARGET, "spk1")}, "spk2"),
    ],
)
def test_only_participant_turns_are_used(read_utterance, tiers, tier):
    utterance = read_utterance(tiers, tier=tier)
    assert utterance.turns == EXPECTED_TURNS
    np.testing.assert_array_equal(utterance.load(), np.repeat([1, 2, 6, 7], 16000) / 16)
    assert utterance.selection_key != read_utterance(tier="none").selection_key


def test_overlap_is_removed_and_short_pauses_are_kept(read_utterance):
    tiers = {"subject": [(1, 2, "a"), (2, 2.5, "sil"), (2.5, 4, "b"), (5, 9, "c")], "examiner": [(3.5, 5.5, "d")]}
    assert read_utterance(tiers).turns == ((1, 3.5), (5.5, 9))
    assert read_utterance(row="2,6").turns == ((2, 3.5), (5.5, 6))
    assert read_utterance({"experimenter": NONTARGET}).turns == ((1, 4), (5, 10))


def test_alignment_tiers_give_no_turns(read_utterance):
    assert read_utterance({"words": TARGET, "phones": TARGET}).turns == ()


@pytest.mark.parametrize(
    ("name", "row"), [("a.textgrid", ""), ("TextGrids/a.TextGrid", ""), ("x/y.TextGrid", ",,x/y.TextGrid")]
)
def test_textgrid_locations(read_utterance, tmp_path, name, row):
    write_textgrid(tmp_path / name, {"participant": TARGET}, "Save as short text file")
    assert read_utterance(row=row).turns == EXPECTED_TURNS


@pytest.mark.parametrize(
    ("tiers", "tier", "message"),
    [
        ({"Mary": TARGET, "John": NONTARGET}, None, r"--tier with their tier \(Mary, John\)"),
        ({"turns": relabel_intervals(TARGET, "A") + relabel_intervals(NONTARGET, "B")}, None, r"text \(B, A\)"),
        ({"participant 1": TARGET, "participant 2": NONTARGET}, None, "cannot tell"),
        ({"text": [(0, 2, "the driver"), (2, 9, "took the long way home")]}, None, "cannot tell"),
        ({"Mary": TARGET}, "John", "nothing is named 'John'"),
        ({"participant": []}, None, "has no turn"),
        (None, "Mary", "no recording has a TextGrid"),
    ],
)
def test_ambiguous_tiers_are_refused(read_utterance, tiers, tier, message):
    with pytest.raises(CorpusError, match=message):
        read_utterance(tiers, tier=tier)


def test_truncated_binary_or_mismatched_textgrid_is_refused(read_utterance, tmp_path):
    grid = tmp_path / "a.TextGrid"
    for command in ("Save as text file", "Save as short text file", "Save as binary file"):
        write_textgrid(grid, {"participant": relabel_intervals(TARGET, "x"), "experimenter": NONTARGET}, command)
        content = grid.read_bytes()
        for fraction in (0, 0.3, 0.5, 0.7, 0.85):
            grid.write_bytes(content[: int(fraction * len(content))])
            with pytest.raises(CorpusError, match=r"a\.TextGrid: not "):
                read_utterance()
    write_textgrid(grid, {"participant": [(12, 15, "x")]}, length_s=20)
    with pytest.raises(CorpusError, match="row 2: the TextGrid turn from 12 s"):
        read_utterance()


@pytest.mark.parametrize("command", ["Save as text file", "Save as short text file"])
def test_times_with_exponents_and_text_that_resembles_syntax(read_utterance, tmp_path, command):
    intervals = [(6.25e-05, 4, 'xmin = 1e-05\n"IntervalTier" ! item [2]:'), (7, 9.5, "x")]
    write_textgrid(tmp_path / "a.TextGrid", {"participant": intervals}, command)
    assert read_utterance().turns == ((6.25e-05, 4), (7, 9.5))
