from sobervoice.data.corpus.read import read_corpus
from sobervoice.detection.labels import LabelDefinition
from tests.data.corpus.manifests import build_manifest, get_positives


def test_label_spellings_and_positive_option(manifest_reader):
    assert get_positives(manifest_reader(build_manifest("Sober", "DRUNK", "non-intoxicated", "1"))) == [
        False,
        True,
        False,
        True,
    ]
    assert get_positives(manifest_reader(build_manifest("sober", "drunk"), positive="intoxicated")) == [False, True]
    corpus = manifest_reader(build_manifest("calm", "Sad", "neutral"), positive="sad")
    assert (get_positives(corpus), corpus.state) == ([False, True, False], "sad")
    assert "calm, neutral" in corpus.notes[0]
    corpus = manifest_reader(build_manifest("calm", "sad"), labelled=False)
    assert get_positives(corpus) == [None, None]
    assert "--positive" in corpus.notes[0]


def test_blood_alcohol_is_positive_strictly_above_the_limit(manifest_reader):
    percent = build_manifest("0.05", "0.051", "0.07", "0.08 %", headings="bac_percent")
    assert get_positives(manifest_reader(percent)) == [False, True, True, True]
    assert get_positives(manifest_reader(percent, limit_permille=0.7)) == [False, False, False, True]
    both = build_manifest("drunk,0.3", "drunk,0.9", headings="label,bac_permille")
    assert get_positives(manifest_reader(both)) == [True, True]
    assert "disagree" in manifest_reader(both).notes[0]
    assert get_positives(manifest_reader(both, limit_permille=0.5)) == [False, True]


def test_negative_alcohol_label_is_noted(manifest_reader):
    content = build_manifest("sober", "drunk", "Intoxicated", "tipsy")
    corpus = manifest_reader(content, positive="drunk")
    assert (get_positives(corpus), corpus.definition.is_alcohol) == ([False, True, True, False], True)
    assert "negative: tipsy, sober" in corpus.notes[0]
    assert get_positives(manifest_reader(content, positive="tipsy")) == [False, True, True, True]
    acted = manifest_reader(build_manifest(*"abcdefg", "sad", "drunk"), positive="sad")
    assert ("negative: drunk" in acted.notes[0], acted.definition.is_alcohol) == (True, False)


def test_inherited_definition_applies_to_paths_and_corpus_objects(manifest_reader, manifest_directory):
    strict = LabelDefinition(limit_permille=0.8)
    corpus = manifest_reader(build_manifest("sober,0", "drunk,0.6", "drunk,0.9", headings="label,bac_permille"))
    for source in (corpus, manifest_directory / "manifest.csv"):
        for options in ({"limit_permille": 0.8}, {"inherit": strict}):
            relabelled = read_corpus(source, **options)
            assert (get_positives(relabelled), relabelled.definition) == ([False, False, True], strict)
        overruled = read_corpus(source, limit_permille=0.5, inherit=strict)
        assert get_positives(overruled) == get_positives(read_corpus(overruled, inherit=strict)) == [False, True, True]
        assert "another definition" in overruled.notes[-1]
    assert read_corpus(corpus) == corpus
    assert "another definition" in manifest_reader(build_manifest("sober", "drunk"), inherit=strict).notes[0]
    moods = manifest_reader(build_manifest("calm", "sad"), labelled=False)
    assert get_positives(read_corpus(moods, inherit=LabelDefinition.of_state("sad"))) == [False, True]
    assert get_positives(read_corpus(read_corpus(moods, positive="sad"), positive="calm")) == [True, False]
