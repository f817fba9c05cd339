"""What one text reads out and the other writes is no error. A perfect transcript never loses."""

import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb

LINES = Path(__file__).with_name("call_pairs.txt").read_text("utf-8").splitlines()[1:]
PAIRS = [line.split(" | ") for line in LINES]


@pytest.mark.parametrize(("verdict", "language", "one", "other"), PAIRS)
def test_pairs_from_calls(verdict, language, one, other):
    across = verdict != "same"
    rates = wb.speech.error_rates([one, other], [other, one], language, across_scripts=across)
    assert (rates.rows["wer"] == 0).tolist() == [verdict != "differ"] * 2


def test_a_wrong_word_beside_a_pair_is_one_error():
    for verdict, language, one, other in PAIRS:
        if verdict == "same":
            said, heard = f"Hello, {one}, Asha", f"Yellow, {other}, Usha"
            row = wb.speech.error_rates(said, heard, language).rows.iloc[0]
            assert (row.substitutions, row.deletions, row.insertions) == (2, 0, 0), (said, heard)


def test_each_part_of_a_long_call_is_read_on_its_own():
    said = "one rupee; four ninety nine rupees and fifty thousand rupees; flat one two; five km"
    assert wb.speech.error_rates(said, "Re. 1; ₹499 and ₹50k; flat 12; 5 kilometres").wer == 0


@pytest.mark.parametrize("heard", ["20 5000", "20-5000", "25 1000"])
def test_an_amount_that_is_written_as_two_figures_is_an_error(heard):
    assert wb.speech.error_rates("twenty five thousand", heard).wer > 0


def test_a_currency_that_is_said_first_costs_a_wrong_amount_one_word():
    rates = wb.speech.error_rates(
        ["pay rupees five hundred"] * 2, ["pay Rs. 900", "pay rupees 900"]
    )
    assert rates.rows["wer"].tolist() == [1 / 3, 1 / 3]


def test_the_verb_is_not_a_second_error_after_a_misheard_stem():
    assert wb.speech.error_rates("नाम लिख दो", "नाम लिक दो", "hi").wer == 1 / 3


TOKENS = sorted({word for _, _, *texts in PAIRS for text in texts for word in text.split()})
texts = st.lists(st.sampled_from(TOKENS), max_size=8).map(" ".join) | st.text(max_size=20)


@given(texts, texts, st.sampled_from([None, "hi", "ta"]))
def test_any_pair_is_scored(said, heard, language):
    rates = wb.speech.error_rates([said, said], [said, heard], language).rows
    assert rates["wer"][0] == 0 <= rates["wer"][1]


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
    some = terms_of("I live in Hassan", "I live in Hassan", "Hassan; Mysuru")
    assert (some.value, some.reason) == (1, "Not in the reference, so not counted: Mysuru")
    none = terms_of("I live in Hassan", "I live in Mysuru", "Mysuru")
    assert none.status == "n/a" and "its reference lacks its terms: Mysuru" in none.reason


def test_a_transcript_equal_to_its_reference_never_loses():
    draw, cases = random.Random(0), []
    for _, language, one, other in PAIRS:
        text = f"{draw.choice(TOKENS)} {one} {draw.choice(TOKENS)}"
        word = draw.choice(text.split())
        terms = [one, other, word, word[:-1] or word, draw.choice(TOKENS)]
        cases.append({"expected": text, "output": text, "language": language, "terms": terms})
    listed = "; ".join(TOKENS[::5])
    cases.append({"expected": listed, "output": listed})
    speech = wb.speech
    rates = [
        rate(**how)
        for rate in (speech.wer, speech.cer)
        for how in ({}, {"raw": True}, {"across_scripts": True})
    ]
    shares = [speech.terms(), speech.terms(by_sound=True, name="sound")]
    shares += [speech.terms(TOKENS[::5], name="listed"), speech.sounds_alike()]
    scores = wb.evaluate(cases, None, rates + shares).scores
    assert {*scores["status"]} <= {"ok", "n/a"}
    scored = scores[scores["status"] == "ok"].groupby("evaluator")
    assert all(scored.get_group(each.name)["value"].eq(0).all() for each in rates)
    assert all(scored.get_group(each.name)["value"].eq(1).all() for each in shares[:-1])
    assert scored.get_group("sounds_alike")["passed"].all() and scored.size()["terms"] > 250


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
