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


@pytest.mark.parametrize("heard", ["20 5000", "20, 5000", "20-5000", "25 1000"])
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


@pytest.mark.filterwarnings("ignore:.* does not count")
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


@pytest.mark.parametrize(
    ("said", "heard", "is_right"),
    [
        ("five lakh rupees two years ago", "₹5 lakh two years ago", True),
        ("मेरे 5000 दो बार कट गए", "मेरे 5 हज़ार 2 बार कट गए", True),
        ("मेरे 5 हज़ार दो बार कट गए", "मेरे 5000 दो बार कट गए", True),
        ("a loan of 5 lakh two years ago", "a loan of 500002 years ago", False),
        ("two thousand five hundred days", "2500 days", True),
        ("मैं सुनीता कार्तिक हूँ", "main Sunitha Karthik hoon", True),
        ("सात दिन", "saath din", False),
    ],
)
def test_amounts_end_before_a_count_and_southern_spellings_match(said, heard, is_right):
    run = wb.speech.compare_stt([{"reference": said, "output": heard}], None, language="hi")
    assert (run.scores["value"].iloc[-1] == 0) == is_right


def test_everyday_spellings_of_hindi_numbers_are_read():
    spelt = {"अठानबे": 98, "अठासी": 88, "सतानवे": 97, "पंचानवे": 95, "तिरेसठ": 63, "पिचासी": 85}
    spelt |= {"सरसठ": 67, "छयालीस": 46, "तिरालीस": 43, "one and half lakh": 150000}
    assert {word: int(wb.speech.normalise(word, "hi")) for word in spelt} == spelt


def test_letters_that_are_spelt_out_cost_nothing_beside_an_error():
    assert wb.speech.error_rates("I want a non AC bus", "i want an a c bus").wer == 2 / 6


@pytest.mark.parametrize(
    ("said", "heard", "passes"),
    [("size XXL", "size XL", False), ("V123", "W123", False), ("CALL NEETA", "call Nita", True)],
)
def test_a_code_sounds_alike_only_letter_for_letter(said, heard, passes):
    run = wb.evaluate([{"expected": said, "output": heard}], None, [wb.speech.sounds_alike()])
    assert run.scores["passed"].item() == passes
