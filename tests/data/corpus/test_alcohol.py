import pytest

from sobervoice.data.corpus.read import read_corpus
from tests.data.corpus.manifests import build_manifest, get_positives, get_values


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        *[(heading, "0.084") for heading in ("bac_percent", "BAC (g/dL)", "brac_g_210l", "BrAC (%)", "BAC g/100 ml")],
        *[(heading, "84") for heading in ("bac_mg_dl", "Blood alcohol [mg/100 mL]", "BAC (mg%)")],
        *[(heading, "0.4") for heading in ("brac_mg_l", "BrAC (mg/L)", "AAK in mg/l", "Breath reading (mg/L)")],
        *[(heading, "0.84") for heading in ("BAK (‰)", "Promille", "BAC (g/L)")],
        *[(heading, "400") for heading in ("BrAC (µg/L)", "brac_ug_l", "Breath (mcg/l)", "BrAC (ng/mL)", "AAK mg/m3")],
        *[(heading, "0.84") for heading in ("BAC (g/kg)", "Blood EtOH (mg/g)", "Blood alcohol (grams per litre)")],
        ("Breath alcohol (micrograms per litre)", "400"),
        ("BrAC (mg·L⁻¹)", "0.4"),
        ("BrAC (mg L-1)", "0.4"),
        ("BrAC (mg/210 L)", "84"),
        ("BAC (% w/v)", "0.084"),
        ("BrAC", "400 µg/L"),
        ("BrAC (µg/100 mL)", "40"),
        ("BAC", "0.084%"),
        ("BrAC", "0.4 mg/L"),
    ],
)
def test_unit_conversion(manifest_reader, heading, cell):
    assert get_values(manifest_reader(build_manifest("0", cell, headings=heading)), "bac_permille") == [0, 0.84]


def test_units_merge_by_row_and_blood_takes_precedence(manifest_reader):
    corpus = manifest_reader(build_manifest(",0.25", "0.03,", "0.03,0.4", headings="bac_percent,brac_mg_l"))
    assert (get_values(corpus, "bac_permille"), get_positives(corpus)) == ([0.525, 0.3, 0.3], [True, False, False])
    assert "2100:1" in str(corpus.definition)
    at_2000 = read_corpus(corpus, breath_ratio=2000)
    assert (get_values(at_2000, "bac_permille"), get_positives(at_2000)) == ([0.5, 0.3, 0.3], [False] * 3)


@pytest.mark.parametrize(
    ("headings", "rows"),
    [
        ("BAC (g/kg),BAC (g/L)", ("2,", ",0.8", "2,2.11")),
        ("BAC (g/kg),BAC (mg/dL)", ("2,", ",80", "2,211")),
        ("BAC", ("2 g/kg", "0.08%", "2.11 g/L")),
        ("BAC (mg/dL)", ("2 g/kg", "80", "211")),
    ],
)
def test_blood_alcohol_by_mass_is_converted_beside_values_by_volume(manifest_reader, headings, rows):
    corpus = manifest_reader(build_manifest(*rows, headings=headings))
    assert get_values(corpus, "bac_permille") == [2.11, 0.8, 2.11]
    assert "density of 1.055 kg/L" in corpus.notes[0]
