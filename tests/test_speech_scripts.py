"""Error rates across scripts forgive how a word is written, and nothing else."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.text.number_words import ENGLISH_CARDINALS, HINDI_CARDINALS
from workbench.text.scripts import same_word


def pairs(listed):
    return [pair.split() for pair in listed.split(",")]


def across(said, heard):
    return wb.speech.error_rates(said, heard, across_scripts=True).wer


SAME = """sunita सुनीता, bachche बच्चे, nahi नहीं, chahiye चाहिए, pehle पहले, laxmi लक्ष्मी,
    doctor डॉक्टर, school स्कूल, time टाइम, appointment अपॉइंटमेंट, OTP ओटीपी, one वन, mobile मोबाइल,
    cylinder सिलेंडर, regulator रेगुलेटर, consumer कंज्यूमर, commercial कमर्शियल,
    bhalo ভালো, bank ব্যাংক, vanakkam வணக்கம், doctor டாக்டர், nenu నేను, hesaru ಹೆಸರು,
    doctor ഡോക്ടർ, punjab ਪੰਜਾਬ, doctor ડૉક્ટર, namaskar ନମସ୍କାର, नाम নাম, राम ராம்,
    हिन्दी हिंदी, हाँ हां, ज़रूर जरूर, गई गयी, चाहिए चाहिये"""
OTHER = """Raju राज, Kamla कमल, ladka लड़के, beta बेटे, mera मेरी, katib किताब, kaam कम, saath सात,
    tractor डॉक्टर, bus बिस, pata पत्ता, ram రామ, कम কাম, nahi nahin, है हैं, पड़ा पडा,
    teen टेन, Seema सेमा, fees फेस, bees बेस, Neel नेल, field फेल्ड, these देज़"""


@pytest.mark.parametrize(("one", "other"), pairs(SAME))
def test_one_word_in_two_scripts_is_no_error(one, other):
    assert across(one, other) == across(other, one) == 0


@pytest.mark.parametrize(("one", "other"), pairs(OTHER))
def test_another_word_or_spelling_is_an_error(one, other):
    assert across(one, other) == across(other, one) == 1


def test_a_spelling_that_fits_two_words_stands_for_each_in_its_place():
    assert across("काम कम है", "kam kam hai") == 0
    assert across("काम कम है kam", "कम काम है kam") == 0.5


def test_numbers_need_no_language():
    assert across("paanch sau do", "पाँच सौ दो") == across("पाँच सौ", "paanch sau") == 0


def test_no_number_is_taken_for_another():
    numbers = ENGLISH_CARDINALS | HINDI_CARDINALS
    numbers |= {"टेन": 10, "टू": 2, "वन": 1, "थ्री": 3, "सिक्स": 6, "एट": 8, "नाइन": 9}
    roman = [word for word in numbers if word.isascii()]
    alike = [
        (one, other)
        for one in roman
        for other in numbers.keys() - roman
        if numbers[one] != numbers[other] and same_word(one, other)
    ]
    assert alike == []


words = st.sampled_from([*SAME.replace(",", "").split(), "[x]", "5", "्", "ं", "ൻ", "ঽ", "’"])
texts = st.lists(words, max_size=6).map(" ".join) | st.text(st.characters(max_codepoint=0xE00))


@given(texts, texts)
def test_any_text_is_scored_and_equals_itself(said, heard):
    assert across(said, said) == 0 <= across(said, heard)


CALLS = [
    {"expected": "mera phone band hai", "native": "मेरा फ़ोन बंद है", "roman": "tera phone band hai"},
    {"expected": "Raju ko bulao", "native": "राज को बुलाओ", "roman": "Raja ko bula"},
]


def test_the_leaderboard_ranks_across_scripts_and_says_so():
    run = wb.speech.compare_stt(CALLS, ["roman", "Native"])
    board = run.leaderboard()
    assert board[["agent", "wer_across_scripts", "wer"]].values.tolist() == [
        ["native", 1 / 7, 1],
        ["roman", 3 / 7, 3 / 7],
    ]
    assert board.columns[1] == "wer_across_scripts"
    assert all("another script" in repr(each) for each in (board, run))
    mistakes = wb.speech.confusions(run).query("agent == 'native'")
    assert mistakes[["said", "heard"]].values.tolist() == [["raju", "राज"]]


def test_in_one_script_the_leaderboard_opens_with_wer():
    board = wb.speech.compare_stt(CALLS, "roman").leaderboard()
    assert [*board.columns[:5]] == ["agent", "wer", "wer_low", "wer_high", "cer"]
    assert "wer_across_scripts" not in board and "script" not in repr(board)


def test_terms_are_heard_in_any_script():
    clips = [each | {"terms": "phone; Raju"} for each in CALLS]
    scores = wb.speech.compare_stt(clips, "native", wb.speech.terms()).scores
    assert scores.query("evaluator == 'terms'")["reason"].tolist() == [
        "Not in the reference, so not counted: Raju",
        "Missed: Raju. Not in the reference, so not counted: phone",
    ]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("OTP bhejo", "O.T.P. bhejo"),
        ("UPI ke liye", "यू पी आई के लिए"),
        ("ईएमआई", "ई एम आई"),
        ("K Y C", "केवाईसी"),
        ("SBI ATM", "एस बी आई ए टी एम"),
    ],
)
def test_an_abbreviation_may_be_spelt_out(one, other):
    assert across(one, other) == across(other, one) == 0
    assert across("OTP", "O T B") > 0


def test_a_roman_transcript_gets_no_advantage_over_an_accepted_spelling():
    clips = [{"expected": "हाँ मैं ज़रूर गई", "right": "हां मैं जरूर गयी", "wrong": "haan main zaroor gaya"}]
    board = wb.speech.compare_stt(clips, ["wrong", "right"]).leaderboard()
    assert board[["agent", "wer_across_scripts"]].values.tolist() == [["right", 0], ["wrong", 0.25]]


NAMES = """Delhi दिल्ली, Lucknow लखनऊ, Hyderabad हैदराबाद, Ahmedabad अहमदाबाद, Jaipur जयपुर,
    Indore इंदौर, Noida नोएडा, Gurgaon गुड़गांव, Singh सिंह, WhatsApp व्हाट्सएप, Swiggy स्विगी,
    Zomato ज़ोमैटो, Jaisalmer जैसलमेर, Jaiswal जयसवाल, Vellore வேலூர், Bijnore बिजनौर, Kerala केरल,
    Meerut मेरठ, Verma वर्मा, Banerjee बनर्जी, Coimbatore कोयंबटूर, Delhi দিল্লি, Delhi டெல்லி,
    Delhi ఢిల్లీ, Delhi ದೆಹಲಿ, Hyderabad హైదరాబాద్, Lucknow ਲਖਨਊ, Mysore ಮೈಸೂರು"""
OTHER_NAMES = """Delhi बिल्ली, Delhi दिल, Jaipur जोधपुर, Indore अंदर, Noida नया, Lucknow लखन,
    Singh सिन्हा, Bombay मुंबई, Gurgaon गुरुग्राम, Verma शर्मा, Ahmedabad इलाहाबाद, dore दूर, roi रोए,
    gai गया, camera कमरा, patta पता"""


@pytest.mark.parametrize(("one", "other"), pairs(NAMES))
def test_a_name_matches_its_usual_english_spelling(one, other):
    assert across(one, other) == across(other, one) == 0


@pytest.mark.parametrize(("one", "other"), pairs(OTHER_NAMES))
def test_a_name_that_is_only_like_it_is_an_error(one, other):
    assert across(one, other) == across(other, one) == 1
