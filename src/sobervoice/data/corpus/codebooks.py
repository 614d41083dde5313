"""Replace coded values, such as the labels 0 and 1, by the meanings that the corpus declares for them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.sheet import Sheet, format_cell
from sobervoice.data.corpus.vocabulary import (
    MISSING_MARKERS,
    STATE_SPELLINGS,
    format_items,
    normalize_heading,
    normalize_token,
)
from sobervoice.errors import CorpusError

type Codebook = Mapping[str, str]
"""The meaning of each code. Keys come from `normalize_code`."""


def parse_yaml(text: str, file: Path) -> Any:
    """Return the YAML document in `text`, or raise a `CorpusError` that names `file`."""
    import yaml

    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise CorpusError(f"{file}: the YAML is invalid or nested too deeply; save the file again.") from error


def normalize_code(code: object) -> str:
    """Return one spelling for a code, whether a table stores it as 1, 1.0 or "1"."""
    return format_cell(code).removesuffix(".0")


def select_present_columns(sheet: Sheet, request: ReadRequest) -> Sheet:
    """Apply those column mappings of `request` whose headings are in `sheet`, one of a corpus's several tables."""
    return sheet.with_column_mapping(
        {name: heading for name, heading in request.columns.items() if normalize_heading(heading) in sheet.columns}
    )


def decode_column(sheet: Sheet, heading: str, codebook: Codebook, request: ReadRequest) -> Sheet:
    """Return `sheet` with the codes under `heading` replaced by their meanings in `codebook`.

    A label column keeps its codes if the requested positive label is one of them. A column that holds no code
    at all is left unchanged.

    Raises:
        CorpusError: A cell is neither a code nor a meaning, or `--positive 1` selects the sober class.
    """
    is_label_column = heading == select_present_columns(sheet, request).find_heading("label")
    if is_label_column and _is_positive_label_a_code(sheet, codebook, request):
        return sheet
    cells = sheet.columns[heading]
    if codebook.keys().isdisjoint(map(normalize_code, set(cells))):
        return sheet
    decoded = {meaning: meaning for meaning in codebook.values()}
    for cell in dict.fromkeys(cells):
        if (code := normalize_code(cell)) in codebook:
            decoded[cell] = codebook[code]
        elif cell not in decoded:
            if cell.casefold() not in MISSING_MARKERS:
                raise CorpusError(
                    f"{sheet.row_locations[cells.index(cell)]}: {heading}={cell[:40]!r} is not among the codes "
                    "that the "
                    f"corpus declares ({format_items(codebook)}); correct the value or the declaration."
                )
            decoded[cell] = ""
    return replace(sheet, columns={**sheet.columns, heading: [decoded[cell] for cell in cells]})


def _is_positive_label_a_code(sheet: Sheet, codebook: Codebook, request: ReadRequest) -> bool:
    labelling = request.labelling.with_defaults(request.labelling.inherited_definition, False)
    code = labelling.positive
    if not code or code not in codebook or code in codebook.values():
        return False
    if not (labelling.targets_intoxication and STATE_SPELLINGS.get(normalize_token(codebook[code])) == "sober"):
        return True
    if request.labelling.positive:
        raise CorpusError(
            f"{sheet.source}: --positive {code} is the corpus's code for {codebook[code]!r}; omit --positive, "
            f"or give one of: {format_items(filter(None, codebook.values()))}."
        )
    return False
