"""Key terms: each is asked for as the reference says it, and found only whole."""

import pytest

import workbench as wb


def terms_of(said, heard, terms, language="hi", as_list=False):
    case = {"expected": said, "output": heard, "terms": terms, "language": language}
    evaluator = wb.speech.terms(terms.split("; ")) if as_list else wb.speech.terms()
    return wb.evaluate([case], None, [evaluator]).scores.iloc[0]


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize(
    ("term", "said", "right", "wrong"),
    [
        ("சென்னை", "நான் சென்னைக்கு போகிறேன்", "சென்னைக்கு", "நான் சென்னை போகிறேன்"),
        ("पुणे", "मी पुण्याला जातो", "punyala", "मी पुणे जातो"),
        ("EMI", "two EMIs", "2 EMI's", "two EMI"),
        ("Ramesh", "Ramesh's card", "ramesh's cart", "Suresh's card"),
        ("Rs. 500", "pay Rs. 500", "pay rupees five hundred", "pay rupees five hundred ten"),
        ("9845", "लिख दो नौ आठ चार पाँच", "लिख दो 9845", "लिख 29845"),
        ("9845", "it is 9845", "it is nine eight four five", "it is nine eight four five six"),
        ("KA01MJ4567", "K A zero one M J four five six seven", "KA 01 MJ 4567", "KA01MJ4568"),
        ("5 km", "five kilometres", "5km", "twenty five kilometres"),
    ],
)
def test_a_term_is_asked_for_as_the_reference_says_it(term, said, right, wrong, as_list):
    values = [terms_of(said, heard, term, as_list=as_list).value for heard in (said, right, wrong)]
    assert values == [1, 1, 0]


def test_a_term_may_run_on_from_another_number_or_be_inflected_in_another_script():
    said = "which one nine eight four five"
    heard = said, "which one 9845", "which won 9845", "which one 9846"
    assert [terms_of(said, each, "9845").value for each in heard] == [1, 1, 1, 0]
    assert terms_of("मुंबईला जा", "मुंबई जा", "Mumbai").reason == "Missed: Mumbai (as मुंबईला)"


def test_a_list_does_not_ask_for_a_word_within_another():
    assert terms_of("Gitanjali paid 2500", "x", "Gita; 500", as_list=True).status == "n/a"


def test_a_term_that_the_reference_lacks_is_named_and_not_counted():
    with pytest.warns(UserWarning, match='1 term that .* such as "Mysuru"'):
        some = terms_of("I live in Hassan", "I live in Hassan", "Hassan; Mysuru")
        none = terms_of("I live in Hassan", "I live in Mysuru", "Mysuru")
    assert (some.value, some.reason) == (1, "Not in the reference, so not counted: Mysuru")
    assert none.status == "n/a" and "its reference lacks its terms: Mysuru" in none.reason


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize(
    ("term", "said", "right", "wrong"),
    [
        ("4409", "OTP is 4409, I repeat 4409", "4409 I repeat four four zero nine", "4409 or 4490"),
        ("4409", "4409, 4409", "four four zero nine four four zero nine", "4409, 4490"),
        ("500", "500, not 5000, just 500", "five hundred not 5000 just 500", "500 not 5000 just 9"),
        ("250", "250, yes 250", "two fifty yes two hundred and fifty", "two fifty yes two sixty"),
        ("5 km", "5 km, yes five kilometres", "5km yes 5 km", "five kilometres yes 9 km"),
        ("ढाई बजे", "ढाई बजे, हाँ ढाई बजे", "2:30 बजे, हाँ 2:30 बजे", "2:30 बजे, हाँ 3:30 बजे"),
        ("Pune", "पुणे, हाँ Pune", "pune haan पुणे", "पुणे हाँ ठाणे"),
    ],
)
def test_a_term_counts_each_time_that_it_is_said(term, said, right, wrong, as_list):
    rows = [terms_of(said, heard, term, as_list=as_list) for heard in (said, right, wrong)]
    assert [row.value for row in rows] == [1, 1, 0.5]
    assert rows[2].reason == f"Missed: {term} (1 of 2 times)"


@pytest.mark.parametrize(("heard", "share"), [("Arushi, Arushi, Arushi", 1), ("Arushi, 12", 0.5)])
def test_a_term_is_counted_by_sound_and_gains_nothing_from_a_repeat(heard, share):
    case = {"expected": "Aarushi, yes Aarushi", "output": heard, "terms": "Aarushi"}
    assert wb.evaluate([case], None, [wb.speech.terms(by_sound=True)]).scores.value[0] == share


def trips(*places):
    return [
        {"expected": f"मुझे {said} जाना है", "output": f"मुझे {heard} जाना है", "language": "hi"}
        for said, heard in map(str.split, places)
    ]


def test_a_roman_list_is_asked_of_devanagari_references():
    cases = trips("पुणे पुणे", "जयपुर जोधपुर", "दिल्ली बिल्ली", "इंदौर अंदर", "नोएडा नया")
    listed = wb.speech.terms(["Pune", "Jaipur", "Delhi", "Indore", "Noida"])
    assert wb.evaluate(cases, None, [listed]).scores["value"].tolist() == [1, 0, 0, 0, 0]


def test_a_listed_term_that_another_script_may_hide_is_refused():
    cases = trips("पुणे पुणे", "कनॉट कपाट")
    with pytest.raises(wb.InputError, match=r"no reference: Cannaughte\. .* Replace each"):
        wb.evaluate(cases, None, [wb.speech.terms(["Pune", "Cannaughte", "500"])])
    mended = wb.speech.terms(["Pune", "कनॉट", "500", "ठाणे"])
    assert wb.evaluate(cases, None, [mended]).scores["value"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("said", "heard", "share"),
    [
        ("5 March", "March 5th", 1),
        ("March 5", "the fifth of March", 1),
        ("5th of March", "March fifth", 1),
        ("5 March", "March 15th", 0),
        ("5 March", "May 5th", 0),
    ],
)
def test_a_date_is_the_same_term_in_either_order(said, heard, share):
    rows = [{"expected": f"come on {said} please", "output": f"come on {heard} please"}]
    assert wb.evaluate(rows, None, [wb.speech.terms([said])]).scores["value"].item() == share


@pytest.mark.parametrize(
    ("term", "heard", "share"),
    [
        ("5 pm", "quarter to five pm", 0),
        ("10 am", "half past ten am", 0),
        ("10", "twenty past ten", 0),
        ("10:30", "half past ten", 1),
        ("half past ten", "half past ten", 1),
        ("10", "ten, or half past ten", 1),
        ("50", "two fifty", 0),
        ("2:50", "Two fifty", 1),
    ],
)
def test_an_hour_is_not_found_in_another_time(term, heard, share):
    rows = [{"expected": f"come at {term}", "output": f"come at {heard}"}]
    assert wb.evaluate(rows, None, [wb.speech.terms([term])]).scores["value"].item() == share


@pytest.mark.parametrize(
    ("terms", "said", "share"),
    [
        ("500,250", "500 or 250", 0.5),
        ("500,250", "500,250", 0),
        ("Pune / 500", "Pune for 500", 0.5),
    ],
)
def test_the_reference_shows_whether_a_term_is_two(terms, said, share):
    rows = [{"expected": f"pay {said}", "output": "pay 500", "terms": terms}]
    assert wb.evaluate(rows, None, [wb.speech.terms()]).scores["value"].item() == share


@pytest.mark.parametrize(
    ("said", "heard", "term", "share"),
    [
        ("दो तीन दिन में", "23 दिन में", "दो तीन", 0),
        ("it is B+", "it is B-", "B+", 0),
        ("it is B-", "it is B+", "B-", 0),
        ("it is B positive", "it is B+", "B positive", 1),
        ("one veg meal", "one non-veg meal", "veg", 0),
        ("one non veg meal", "one non-veg meal", "non-veg", 1),
        ("on the twenty first of March", "on the twenty third of March", "21 March", 0),
        ("on March 21", "on 21st March", "21 March", 1),
        ("मुझे एसी बस चाहिए", "मुझे नॉन-एसी बस चाहिए", "एसी", 0),
        ("an AC Volvo", "an A/C Volvo", "AC", 1),
        ("pay twenty five thousand", "pay 20 5000", "twenty five thousand", 0),
        ("do not cancel it", "don't cancel it", "not cancel", 1),
        ("in Sector 15", "in Sector 15A", "Sector 15", 0),
        ("in Sector 15A", "in Sector 15 A", "Sector 15A", 1),
        ("सवा बजे आना", "1:15 बजे आना", "सवा बजे", 1),
        ("flat one two", "flat 12", "one two", 1),
        ("Send two five kg packets", "Send 25 kg packets", "five kg", 0),
        ("Send two fifty kg bags", "Send two fifty kg bags", "fifty kg", 1),
        ("Give 5 ml", "Give point five ml", "5 ml", 0),
        ("Give 0.5 ml", "Give point five ml", "0.5 ml", 1),
        ("fever of 104.5", "fever of one oh four point five", "104.5", 1),
    ],
)
def test_a_term_is_no_part_of_another_number_or_name(said, heard, term, share):
    assert terms_of(said, heard, term).value == share
