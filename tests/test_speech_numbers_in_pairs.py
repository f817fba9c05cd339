"""Number words are read in the case's language, and as people spell them."""

import pytest
from indic_numtowords import num2words

import workbench as wb


def across(said, heard):
    return wb.speech.error_rates([said, heard], [heard, said], "hi", across_scripts=True).wer


BY_EAR = """dus दस 10, gyara ग्यारह 11, gyaara ग्यारह 11, bara बारह 12, Baara बारह 12, tera तेरह 13,
    chauda चौदह 14, pandra पंद्रह 15, pundra पंद्रह 15, sola सोलह 16, satra सत्रह 17,
    athara अठारह 18, che छह 6, puchas पचास 50, nubbe नब्बे 90"""


@pytest.mark.parametrize(("roman", "native", "figure"), [p.split() for p in BY_EAR.split(",")])
def test_hindi_numbers_spelt_by_ear(roman, native, figure):
    for ours, theirs in ("rupaye", "रुपये"), ("baje", "बजे"), ("hazaar", "हज़ार"):
        assert across(f"{native} {theirs}", f"{roman} {ours}") == 0
        assert across(f"दो {theirs}", f"{roman} {ours}") > 0
    assert across(f"₹{figure}", f"{roman} rupaye") == 0
    clips = [{"expected": f"{native} बजे", "output": f"{roman} baje", "terms": figure}]
    scores = wb.speech.compare_stt(clips, None, wb.speech.terms(), language="hi").scores
    assert scores.query("evaluator == 'terms'")["value"].tolist() == [1]


@pytest.mark.parametrize(
    "text",
    [
        "bara ghar",
        "tera din",
        "chauda rasta",
        "sola",
        "sutra kya hai",
        "ussi mahine",
        "uth jao",
        "chhuttis kab hain",
        "ramesh sutar",
        "punch karo",
        "ghar bara, rupaye kam",
        "dobara rupaye bhejo",
    ],
)
def test_a_word_that_is_spelt_like_a_number_stays_a_word(text):
    assert wb.speech.normalise(text, "hi") == text.replace(",", "")


def test_a_word_is_not_forgiven_for_a_number():
    assert across("बड़ा घर", "bara ghar") == across("तेरा सौ का नोट", "tera sau ka note") == 0
    assert across("bara ghar", "बारह घर") == across("tera naam", "13 naam") == 0.5
    assert across("bara rupaye", "twelve rupees") > 0  # It was translated.
    assert wb.speech.normalise("dus gyara, bara baje", "en") == "dus gyara bara baje"


def alike(said, heard, language):
    clips = [{"expected": said, "output": heard, "language": language}]
    return wb.evaluate(clips, None, [wb.speech.sounds_alike()]).scores.iloc[0]


@pytest.mark.parametrize("language", "as bn en gu hi kn ml mr or pa ta te".split())  # noqa: SIM905
def test_sounds_alike_reads_numbers_in_the_cases_language(language):
    clips = []
    for number in (2, 7, 15, 42, 500, 2000):
        words = num2words(number, lang=language)
        for said, heard, right in (words, number, 1), (number, words, 1), (words, number + 1, 0):
            clips.append({"expected": f"{said} x", "output": f"{heard} x", "right": right})
    run = wb.speech.compare_stt(clips, None, wb.speech.sounds_alike(), language=language)
    passed = run.scores.query("evaluator == 'sounds_alike'")["passed"]
    assert passed.tolist() == [bool(clip["right"]) for clip in clips]


def test_sounds_alike_names_the_difference_in_the_cases_language():
    assert alike("पाचशे रुपये पाठवा", "500 रुपये पाठवा", "Marathi").passed
    assert alike("दोन दिवस थांबा", "2 दिवस बोला", "mr").reason.startswith("From word 3")
    assert not alike("what do you want", "what 2 you want", "en").passed


@pytest.mark.parametrize(
    ("text", "twos"),
    [
        ("Do I have to pay 2 EMIs?", 1),
        ("how do I pay", 0),
        ("मुझे पैसे दो, 2 किस्त कटी", 1),
        ("paise do din mein milenge", 1),
        ("we do lakh denge", 1),
        ("दो सिलेंडर बुक कर दो भैया", 1),
        ("उन्तीस तारीख", 1),
    ],
)
def test_the_verb_do_is_no_number(text, twos):
    words = wb.speech.normalise(text, "hi").split()
    assert sum(word[0] == "2" for word in words) == twos


def test_the_verb_do_does_not_stand_in_for_a_lost_number():
    clip = {"expected": "दो सिलेंडर भेज दो", "output": "सिलेंडर भेज दो", "terms": "दो"}
    assert wb.evaluate([clip], None, [wb.speech.terms()]).scores["value"].item() == 0


@pytest.mark.parametrize(
    ("said", "heard", "term", "share"),
    [
        ("कल 9:30 बजे भेजो", "कल साढ़े नौ बजे भेजो", "9:30", 1),
        ("कल डेढ़ बजे भेजो", "कल 1:30 बजे भेजो", "डेढ़", 1),
        ("कल साढ़े नौ बजे भेजो", "कल 9:30 बजे भेजो", "साढ़े नौ", 1),
        ("कल साढ़े नौ बजे भेजो", "कल नौ बजे भेजो", "9:30", 0),
        ("कल दस बजे भेजो", "कल 10:30 बजे भेजो", "दस", 0),
        ("come at 10", "come at 10:30", "10", 0),
        ("come at 10", "come at 10:00", "10", 1),
        ("साढ़े चार बजे", "4.50 बजे", "4:30", 0),
        ("साढ़े चार बजे", "4.30 बजे", "साढ़े चार", 1),
        ("consumer 784521 OTP 4532", "consumer 784512 OTP 4532", "784521,4532", 0.5),
        ("नंबर +91 98543 21076 है", "नंबर +91 98543 21067 है", "9854321076", 0),
        ("नंबर 9854321076 है", "नंबर +91 98543 21076 है", "9854321076", 1),
    ],
)
def test_a_time_or_a_number_is_a_term_as_a_whole(said, heard, term, share):
    clip = {"expected": said, "output": heard, "terms": term, "language": "hi"}
    assert wb.evaluate([clip], None, [wb.speech.terms()]).scores["value"].item() == share


@pytest.mark.parametrize(
    ("said", "heard", "is_same"),
    [
        ("नंबर 9854321076 दो सिलेंडर", "नंबर 98543 21076 दो सिलेंडर", True),
        ("नंबर 784521, दो सिलेंडर", "नंबर 7 8 4 5 2 1, दो सिलेंडर", True),
        ("साढ़े चार बजे", "4.30 बजे", True),
        ("साढ़े चार बजे", "4.50 बजे", False),
        ("सवा चार बजे", "4.25 बजे", False),
    ],
)
def test_a_number_ends_where_a_count_or_a_time_shows_it(said, heard, is_same):
    assert (wb.speech.error_rates(said, heard, language="hi").wer == 0) == is_same
