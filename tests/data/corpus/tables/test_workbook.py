import io
import zipfile

import openpyxl
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook, MergedCellsNotSupported

from sobervoice.data.corpus.read import read_corpus
from sobervoice.errors import CorpusError
from tests.data.corpus.manifests import CLEAN_MANIFEST, get_values


def write_open_document(path, rows):
    """Write a minimal .ods file. Each of `rows` is a row element's attributes, ">" and its cells."""
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = "".join(f"<table:table-row{row}</table:table-row>" for row in rows)
    body = f'<table:table table:name="Sheet1">{table}</table:table>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {namespaces}>{body}</office:document-content>")


def test_excel_and_parquet_equal_the_clean_manifest(manifest_reader, manifest_directory):
    frame = pd.read_csv(io.StringIO(CLEAN_MANIFEST), dtype={"speaker": str}, keep_default_na=False, na_values=[""])
    frame.astype({"bac_permille": "float32"}).to_parquet(manifest_directory / "manifest.parquet")
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    worksheet = workbook.create_sheet()
    for row in [["Our study"], [], list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy()]:
        worksheet.append(list(row))
    worksheet.merge_cells("B4:B5")
    workbook.save(manifest_directory / "manifest.xlsx")
    for name in ("manifest.parquet", "manifest.xlsx"):
        assert read_corpus(manifest_directory / name).utterances == manifest_reader(CLEAN_MANIFEST).utterances
        with pytest.raises(CorpusError, match="not a readable"):
            manifest_reader(CLEAN_MANIFEST, name)


def test_columns_past_the_limit_are_never_dropped(manifest_directory):
    workbook = openpyxl.Workbook()
    workbook.active.append(["path", "speaker", "label", *[None] * 1200, "session"])
    workbook.active.append(["b/1.wav", "s", "sober", *[None] * 1200, "monday"])
    workbook.save(manifest_directory / "wide.xlsx")
    assert get_values(read_corpus(manifest_directory / "wide.xlsx"), "session") == ["monday"]
    for column in range(4, 1204):
        workbook.active.cell(1, column, f"q{column}")
    workbook.save(manifest_directory / "wide.xlsx")
    with pytest.raises(CorpusError, match="1,204 columns exceed the limit of 1,000"):
        read_corpus(manifest_directory / "wide.xlsx")


def test_excel_percent_and_stray_cells(manifest_directory):
    workbook = openpyxl.Workbook()
    for row in [("path", "speaker", "BAC %"), ("b/1.wav", "s", 0.0009), ("b/2.wav", "s", 0.09)]:
        workbook.active.append(row)
    workbook.active["C2"].number_format, workbook.active["C3"].number_format = "0.00%", '0.00"%"'
    workbook.active["XFD1000000"] = "x"
    workbook.save(manifest_directory / "percent.xlsx")
    assert get_values(read_corpus(manifest_directory / "percent.xlsx"), "bac_permille") == [0.9, 0.9]
    with pytest.raises(CorpusError, match=r"row 1: .*0\.09% stored as a fraction"):
        read_corpus(pd.DataFrame({"path": [manifest_directory / "b/1.wav"], "speaker": "s", "BAC %": 0.0009}))


def test_open_document_percent_merged_and_stray_cells(manifest_directory):
    def format_cell(text="", attributes=""):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    percent = format_cell("0.09%", 'office:value-type="percentage" office:value="0.0009"')
    rows = [
        ">" + format_cell("path") + format_cell("speaker") + format_cell("BAC"),
        ">" + format_cell("b/1.wav") + format_cell("a<text:s/>b", 'table:number-rows-spanned="2"') + percent,
        ">" + format_cell("b/2.wav") + "<table:covered-table-cell/>" + percent,
        ' table:number-rows-repeated="1000000">' + format_cell("", 'table:number-columns-repeated="16384"'),
        ">" + format_cell("", 'table:number-columns-repeated="16383"') + format_cell("x"),
    ]
    write_open_document(manifest_directory / "study.ods", rows)
    corpus = read_corpus(manifest_directory / "study.ods")
    assert (get_values(corpus, "speaker"), get_values(corpus, "bac_permille")) == (["a b"] * 2, [0.9] * 2)


def test_calamine_cannot_replace_the_xlsx_and_ods_readers(tmp_path):
    """If this fails, python-calamine has gained what those readers exist for, and they can be removed."""
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = 0.0009
    workbook.active["A1"].number_format = "0.00%"
    workbook.save(tmp_path / "percent.xlsx")
    with CalamineWorkbook.from_path(tmp_path / "percent.xlsx") as reader:
        assert reader.get_sheet_by_index(0, load_merged_cells=False).to_python() == [[0.0009]]

    percent = '<table:table-cell office:value-type="percentage" office:value="0.0009"/>'
    write_open_document(tmp_path / "percent.ods", [f">{percent}"])
    with CalamineWorkbook.from_path(tmp_path / "percent.ods") as reader:
        assert reader.get_sheet_by_index(0, load_merged_cells=False).to_python() == [[0.0009]]
        with pytest.raises(MergedCellsNotSupported):
            reader.get_sheet_by_index(0, load_merged_cells=True)


def test_repeated_open_document_rows_count_toward_the_limit(tmp_path):
    def format_row(*cells):
        return "".join(f"<table:table-cell><text:p>{cell}</text:p></table:table-cell>" for cell in cells)

    rows = [">" + format_row("path", "speaker"), ' table:number-rows-repeated="11000000">' + format_row("1.wav", "s")]
    write_open_document(tmp_path / "rows.ods", rows)
    with pytest.raises(CorpusError, match="limit of 5,000,000 rows"):
        read_corpus(tmp_path / "rows.ods")
