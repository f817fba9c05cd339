"""What a spreadsheet does to cases: formats, errors, merged cells and totals."""

import pytest
import xlsxwriter

import workbench as wb


def test_a_workbooks_texts_are_read_as_they_are_shown(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Input", "Answer", "Output", "share"])
        shown = [
            (0.33, "0%", "33%"),
            (5000 / 3, "0", "1667"),
            (1250.5, "#,##0.00", "1,250.50"),
            (12.5, "0.00", "12.50"),
            (26655.1 / 3, '[>=100000]"₹"##\\,##\\,##0;"₹"##,##0', "₹8,885"),
            (250000, "#,##,##0", "2,50,000"),
            (1.5, 'General" lakh"', "1.5 lakh"),
            (9.5 / 24, "h:mm", "9:30"),
            (46460, "dd/mm/yyyy", "14/03/2027"),
        ]
        for row, (value, code, text) in enumerate(shown, 1):
            sheet.write_row(row, 0, [f"q{row}", None, f"It is {text}."])
            sheet.write(row, 1, value, book.add_format({"num_format": code}))
            sheet.write(row, 3, 0.5, book.add_format({"num_format": "0%"}))
    cases = wb.load_cases(path, {"Answer": "expected"})
    assert [case.fields["share"] for case in cases] == [0.5] * len(shown)
    assert [case.expected for case in cases] == [text for *_, text in shown]


@pytest.mark.parametrize("error", ["#NAME?", "#N/A"])
def test_a_workbooks_spoilt_reply_is_refused_and_not_taken_for_an_empty_one(tmp_path, error):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        book.add_worksheet("Notes").write_formula(1, 0, "=x", None, "#REF!")
        sheet = book.add_worksheet()
        for row, cells in enumerate([["input", "output", "age"], ["a", "b", 3], ["c"]]):
            sheet.write_row(row, 0, cells)
        sheet.write_formula(2, 1, "=- Send OTP", None, error)
    with pytest.raises(wb.InputError, match=f"row 3.*{error[:4]}"):
        wb.load_cases(path)


def test_a_merged_heading_is_no_case(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range(0, 0, 0, 1, "Replies of March")
        for row, cells in {1: ["input", "output"], 2: ["a", "b"], 4: ["c", "d"]}.items():
            sheet.write_row(row, 0, cells)
        sheet.merge_range(3, 0, 3, 1, "HINDI QUESTIONS")
    with pytest.raises(wb.InputError, match="row 4 is one cell merged across the table"):
        wb.load_cases(path)


def test_a_rupee_sign_that_a_plain_csv_lost_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(
        "input,output\nFee?,It is ₹500.".encode("ascii", "replace")
    )
    with pytest.raises(wb.InputError, match="CSV UTF-8"):
        wb.load_cases(path)


def test_a_reply_that_is_merged_across_two_bots_is_each_ones(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["input", "Old", "New"], ["a"], ["b", "no", "yes"]]):
            sheet.write_row(row, 0, cells)
        sheet.merge_range(1, 1, 1, 3, "same")
    assert [case.output.text for case in wb.load_cases(path, {"New": "output"})] == ["same", "yes"]


@pytest.mark.parametrize("total", ["মোট", "एकूण", "மொத்தம்"])
def test_a_row_of_totals_is_known_in_other_languages(tmp_path, total):
    rows = ["id,input,output", *(f"{n},q,a" for n in range(4)), f",{total},4"]
    (path := tmp_path / "a.csv").write_text("\n".join(rows), "utf-8")
    with pytest.raises(wb.InputError, match="a row of totals"):
        wb.load_cases(path)


def test_replies_that_are_declared_text_keep_their_errors_and_blanks(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["input", "Reply"], ["a", "b"], ["c"], ["d"]]):
            sheet.write_row(row, 0, cells)
        sheet.write_formula(2, 1, "=x", None, "#N/A")
    cases = wb.load_cases(path, {"Reply": "output:text"})
    assert [case.output.text for case in cases] == ["b", "#N/A", ""]
