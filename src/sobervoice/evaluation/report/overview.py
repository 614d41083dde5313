"""The assembly of a study's report from its header, notes and sections."""

from collections.abc import Sequence
from dataclasses import replace

from sobervoice.data.corpus.utterance import Corpus
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.provenance import RunMetadata
from sobervoice.evaluation.report.accuracy import build_accuracy_section
from sobervoice.evaluation.report.bac import build_bac_section
from sobervoice.evaluation.report.cabin import build_cabin_section
from sobervoice.evaluation.report.confusion import build_confusion_section
from sobervoice.evaluation.report.evidence import build_enrolment_section, build_evidence_section
from sobervoice.evaluation.report.groups import build_group_section, build_speaker_section
from sobervoice.evaluation.report.methods import build_methods_section
from sobervoice.evaluation.report.page import Report, Section
from sobervoice.evaluation.report.score_quality import build_score_section
from sobervoice.evaluation.report.trips import build_trip_section
from sobervoice.evaluation.report.verdicts import build_verdict_section
from sobervoice.evaluation.report.within_person import build_marker_section, build_time_course_section
from sobervoice.evaluation.study import Study
from sobervoice.version import __version__

_MIN_SPEAKERS_FOR_INTERVALS = 10  # With fewer speakers, a percentile bootstrap understates the uncertainty.


def build_study_report(
    study: Study, metrics: Metrics, run: RunMetadata, title: str | None, extra_sections: Sequence[Section]
) -> Report:
    """Return the report of `study`: `extra_sections`, followed by every standard section that has data.

    A figure in `extra_sections` replaces the standard figure of the same name. The default `title` names the corpus.
    """
    extra_figures = {figure.name for section in extra_sections for figure in section.figures}
    standard_sections = [
        replace(section, figures=[figure for figure in section.figures if figure.name not in extra_figures])
        for section in _build_standard_sections(study, metrics, run)
    ]
    return Report(
        title or f"Study of {study.corpus.name}",
        _format_disclaimer(study.corpus),
        _summarize_study(study, metrics),
        _collect_notes(study, metrics, run),
        [*extra_sections, *standard_sections],
    )


def _format_disclaimer(corpus: Corpus) -> str:
    if corpus.definition.is_alcohol:
        return (
            f"This study detects {corpus.state} speech in {corpus.name}. {corpus.definition} Its figures hold for "
            "speakers and recordings like these. No result shows that anyone is sober or fit to drive."
        )
    return (
        f'This study detects the state "{corpus.state}" in {corpus.name}. {corpus.definition} '
        "Its figures are not accuracy on alcohol intoxication."
    )


def _summarize_study(study: Study, metrics: Metrics) -> dict[str, str]:
    counts = metrics.summary.iloc[0]
    return {
        "Test speakers": f"{counts['speakers']:,}",
        "Test utterances": f"{counts['utterances']:,}",
        f"Of these, {study.corpus.state}": f"{counts['positives']:,}",
        "Conditions": str(len(metrics.conditions)),
        "Seed": str(study.seed),
        "sobervoice": __version__,
    }


def _collect_notes(study: Study, metrics: Metrics, run: RunMetadata) -> tuple[str, ...]:
    notes = [*study.corpus.notes, *study.cabin.notes, *_merge_recipe_notes(study.notes, metrics.recipes)]
    notes += [f"Not run: {recipe}. {reason}" for recipe, reason in study.not_run.items()]
    if study.cabin.unavailable_conditions and tuple(metrics.conditions) == study.cabin.conditions:
        notes.append(f"Not run, for lack of --music: {', '.join(study.cabin.unavailable_conditions)}.")
    notes += [
        f"The {shortcut.name} alone reaches a UAR of {shortcut.uar:.0f}, so a model can score without the voice."
        for shortcut in run.shortcuts
        if shortcut.gives_label_away
    ]
    if metrics.test_scores["positive"].nunique() == 1:
        notes.append("The test clips are all of one class, so there is no UAR or AUC; see the verdict rates.")
    if 0 < (speaker_count := metrics.test_scores["speaker"].nunique()) < _MIN_SPEAKERS_FOR_INTERVALS:
        notes.append(f"With {speaker_count} test speaker(s), the uncertainty is larger than intervals can show.")
    return tuple(dict.fromkeys(notes))


def _merge_recipe_notes(notes: Sequence[str], recipes: Sequence[str]) -> list[str]:
    """Merge `notes` of the form "RECIPE: TEXT" that share their text. A note on all `recipes` loses its prefix."""
    recipes_by_text: dict[str, list[str]] = {}
    for note in notes:
        recipe, _, text = note.partition(": ")
        if recipe in recipes:
            recipes_by_text.setdefault(text, []).append(recipe)
        else:
            recipes_by_text.setdefault(note, [])
    return [
        f"{', '.join(names)}: {text}" if 0 < len(names) < len(recipes) else text
        for text, names in recipes_by_text.items()
    ]


def _build_standard_sections(study: Study, metrics: Metrics, run: RunMetadata) -> list[Section]:
    state = study.corpus.state
    sections = [
        build_accuracy_section(metrics, state),
        build_verdict_section(metrics, study.scores, state),
        build_confusion_section(metrics, state),
        build_score_section(metrics),
        build_evidence_section(metrics, study.evidence),
        build_enrolment_section(metrics),
        build_trip_section(study.trips),
        build_group_section(metrics, run.groups),
        build_speaker_section(metrics, state),
        build_bac_section(metrics),
        build_marker_section(study),
        build_time_course_section(study, metrics),
        build_cabin_section(metrics, study),
        build_methods_section(run, study, metrics),
    ]
    return [section for section in sections if section]
