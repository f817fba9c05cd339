import unicodedata

import jiwer
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb

sentences = st.lists(st.sampled_from(["cat", "Bat,", "sat", "किताब", "कातिब"]), max_size=8).map(
    " ".join
)


@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=5))
def test_the_rates_and_alignments_are_jiwers(pairs):
    said, heard = map(list, zip(*pairs, strict=True))
    rates = wb.speech.error_rates(said, heard)
    assert rates.raw_wer == pytest.approx(jiwer.wer(said, heard))
    assert rates.raw_cer == pytest.approx(jiwer.cer(said, heard))
    plain = [[*map(wb.speech.normalise, side)] for side in (said, heard)]
    theirs = jiwer.process_words(*plain)
    assert (rates.wer, rates.cer) == pytest.approx((theirs.wer, jiwer.cer(*plain)))
    edits = rates.rows[["substitutions", "deletions", "insertions"]].sum().tolist()
    assert edits == [theirs.substitutions, theirs.deletions, theirs.insertions]


@pytest.mark.parametrize(
    ("said", "heard"),
    [
        ("Hello, World!", "hello world"),
        ("don’t", "dont"),
        ("whole-number", "whole number"),
        ("नमस्ते। आप कैसे हैं॥", "नमस्ते आप कैसे हैं"),
        ("café", unicodedata.normalize("NFD", "café")),
        ("\u0958लम", "क\u093cलम"),
        ("क्\u200dष", "क्ष"),
        ("५०० ௫௦௦", "500 500"),
        ("five hundred", "500"),
        ("a hundred and five", "105"),
        ("fourteen fifty-five", "1455"),
        ("nineteen oh five", "1905"),
        ("two thousand three hundred and forty-five", "2,345"),
        ("2 thousand 500", "2500"),
        ("nine eight four double zero nine", "984 009"),
        ("nine eight 400 9", "984009"),
        ("two 50s", "2 50's"),
        ("three point one four", "3.14"),
        ("one point five million", "1,500,000"),
        ("the twenty-first of May", "the 21st of May"),
        ("five percent", "5%"),
        ("one lakh fifty thousand rupees", "Rs. 1,50,000/-"),
        ("पाँच सौ रुपये", "₹500"),
        ("दो हज़ार चौबीस", "2024"),
        ("ढाई लाख", "2.5 lakh"),
        ("साढ़े तीन सौ", "350"),
        *[("four two seven", "427"), ("4, 2, 7", "427"), ("98765-43210", "9876543210")],
        *[("+91 98765 43210", "91 9876543210"), ("(415) 555-1234", "4155551234")],
        *[("400 601", "400601"), ("double five", "55"), ("twenty twenty-four", "2024")],
        *[("two point two five lakh", "2,25,000"), ("one hundred point oh five", "100.05")],
        *[("minus five", "-5"), (".5 mg", "0.5 mg"), ("COVID-19", "covid 19")],
        *[("Rs.500", "₹500"), ("INR 500.00", "500 रूपये"), ("5 per cent", "5%")],
        *[("5 lac", "5 lakh"), ("बाइस", "22"), ("निन्यानबे", "99"), ("അവൻ", "അവന്\u200d")],
        *[("500, 600 or 700", "500 600 or 700"), ("March 15, 2024", "march 15 2024")],
        *[("दो-तीन दिन", "2-3 दिन"), ("two thousand, three hundred", "2300"), ("a - b", "a b")],
        *[("five thirty", "5:30"), ("₹500, ₹600.", "500 rupees 600 rupees")],
        ("98765 43210, 2 times", "9876543210 two times"),
        *[("nine pounds", "£9"), ("three dollars and five cents", "$3.05")],
        *[("ten rupees fifty paise", "₹10.50"), ("a thirty second ad", "a 30-second ad")],
        *[("كَتَبَ الدَّرْسَ", "كتب الدرس"), ("أنـــا", "انا"), ("\ufef7ن", "لان"), ("٢٫٢٥٪", "2.25%")],
        *[
            ("प्रात:काल", "प्रातःकाल"),
            ("पुन: आएँ", "पुनः आएँ"),
            ("अाप काे", "आप को"),
            ("नाम: राम", "नाम राम"),
        ],
        *[("सुर्\u200dया", "सुऱ्या"), ("ஸ்ரீதர்", "ஶ்ரீதர்"), ("ＡＴＭ", "ATM"), ("שָׁלוֹם", "שלום")],
        *[("[noise] yes <unk> sir (laughs)", "yes sir"), ("<hi>हाँ</hi> {breath}", "हाँ")],
        *[("Speaker 1: hello. SPEAKER_02: hi", "hello hi"), ("Agent: Yes? Caller: No.", "yes no")],
        ("Asha: hello\nRavi Kumar: hi there", "hello hi there"),
    ],
)
def test_what_cannot_be_heard_is_no_error(said, heard):
    rates = wb.speech.error_rates(said, heard)
    assert (rates.wer, rates.cer) == (0, 0) and rates.raw_wer > 0


@pytest.mark.parametrize(
    ("said", "heard"),
    [
        *[("किताब", "कातिब"), ("கடல்", "கடலை"), ("ไม้", "ไม่"), ("3.5", "35"), ("007", "7")],
        *[("fifteen", "50"), ("$5", "₹5"), ("third", "3"), ("two and three", "23"), ("do", "2")],
        *[("two 50s", "250s"), ("2 50s", "250s"), ("two 500 rupee notes", "2500 rupee notes")],
        *[("1/2 tablet", "12 tablet"), ("1/2", "1-2"), ("1-2 tablets", "12 tablets")],
        *[("5 mg", ".5 mg"), ("-5 degrees", "5 degrees"), ("one two tablets", "12 tablets")],
        *[
            ("five. Two are red", "52 are red"),
            ("twenty. One", "21"),
            ("5:00", "500"),
        ],
        ("five thousand, two times", "5002 times"),
        *[("¥9", "£9"), ("basic (alkaline)", "basic"), ("Note: it rains", "it rains")],
        *[("2 < 3 and 4 > 1", "2 1"), ("آم", "ام"), ("$3.05", "$3.50")],
        *[("15-20", "1520"), ("10,20", "1020"), ("2.5 5", "2.55"), ("500-600", "500600")],
    ],
)
def test_what_can_be_heard_is_an_error(said, heard):
    assert wb.speech.error_rates(said, heard).wer > 0


def test_romanised_hindi_numbers_need_the_language():
    assert wb.speech.normalise("Paanch sau ke saath", "Hindi") == "500 ke saath"
    assert wb.speech.normalise("teen sau pachchees, sat", "hi") == "325 sat"
    assert wb.speech.normalise("Paanch sau", "N/A") == "paanch sau"
    with pytest.raises(wb.InputError, match="Give its code"):
        wb.speech.error_rates("a", "a", language="Elvish")


@given(st.lists(st.sampled_from([
    "one", "twenty", "hundred", "lakh", "and", "oh", "point", "double", "first", "a", "₹", "rupees",
    "साढ़े", "डेढ़", "zero", "0", "1.5", "9" * 40, "²", "\0", "x", ",", "-", ".", "-1", "1/2",
    "thousand,",
])).map(" ".join) | st.text())  # fmt: skip
def test_any_text_can_be_normalised(text):
    plain = wb.speech.normalise(text, "hi")
    assert plain == " ".join(plain.split()) and "\0" not in plain


def test_a_space_is_no_character_in_a_script_without_spaces():
    rates = wb.speech.error_rates(["我们 明天，见。", "สวัสดี ครับ"], ["我们明年见", "สวัสดีครับ"])
    assert rates.rows["cer"].tolist() == [0.2, 0]


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("Devanagari", ["\u095bरूर।", "दु:खी | है", "क्\u200cष\u00adमा", "\u0929"]),
        ("Punjabi", ["\u0a05\u0a3eਪ", "\u0a72\u0a3fਹ", "\u0a73\u0a4bਹ", "\u0a36ੇਰ"]),
        ("Bengali", ["বা\u09dcি", "যা\u09df।", "ক\u09c7\u09beন"]),
        ("Odia", ["\u0b05\u0b3eଜି", "\u0b0f\u0b57", "ଓ\u0b5cିଆ"]),
        ("Tamil", ["ப\u0bc6\u0bbeன்", "\u0b92\u0bd7வை"]),
        ("Telugu", ["ప\u0c46\u0c56న"]),
        ("Kannada", ["ನ\u0cbf\u0cd5ರು"]),
        ("Malayalam", ["അവന്\u200d", "സ\u0d57ജന്യം", "പ\u0d47\u0d3eയി"]),
    ],
)
def test_what_the_indic_leaderboards_normaliser_rewrites_is_no_error(name, texts):
    theirs = getattr(pytest.importorskip("whisper_normalizer.indic"), f"{name}Normalizer")()
    rewritten = [*map(theirs, texts)]
    assert rewritten != texts and wb.speech.error_rates(texts, rewritten).wer == 0


def test_what_whispers_english_normaliser_makes_equal_is_no_error():
    theirs = pytest.importorskip("whisper_normalizer.english").EnglishTextNormalizer()
    said = ["[music] Two hundred pounds", "seven dollars and ten cents <unk>", "the thirty-first"]
    heard = ["£200", "$7.10", "The 31st."]
    assert [*map(theirs, said)] == [*map(theirs, heard)]
    assert wb.speech.error_rates(said, heard).wer == 0


@pytest.mark.parametrize(
    "normaliser", [jiwer.wer_standardize, jiwer.wer_standardize.transforms[:-1]]
)
def test_jiwers_transforms_are_a_normaliser(normaliser):
    said, heard = ["I can't  GO, five"], ["i can not go 5 [noise]"]
    standard = jiwer.wer_standardize
    theirs = jiwer.wer(said, heard, standard, standard)
    assert wb.speech.error_rates(said, heard, normaliser=normaliser).wer == theirs == 0.4
    assert scored(wb.speech.wer(normaliser=normaliser), *said, *heard).value == theirs


def test_a_normaliser_is_part_of_the_version():
    given = [None, str.lower, *(jiwer.SubstituteWords({"ok": to}) for to in ("okay", "fine"))]
    assert len({wb.speech.wer(normaliser=each).version for each in given}) == 4
    with pytest.raises(wb.InputError, match=r"jiwer\.ToLowerCase\(\)"):
        wb.speech.wer(normaliser=jiwer.ToLowerCase)


def test_the_rate_is_pooled_and_missing_texts_are_empty():
    said = pd.Series(["w x y z", "yes", None, "no"], index=[9, 8, 7, 6])
    rates = wb.speech.error_rates(said, ["w x y z", "guess", "um", float("nan")])
    assert rates.wer == 3 / 6
    assert rates.rows["wer"].tolist() == [0, 1, 1, 1]


def test_lists_that_do_not_pair_up_are_refused():
    with pytest.raises(wb.InputError, match="2 references and 1 hypotheses"):
        wb.speech.error_rates(["a", "b"], ["a"])
    with pytest.raises(wb.InputError, match="Cut it into parts"):
        wb.speech.error_rates("a " * 200_000, "a")


def scored(evaluator, said, heard, **fields):
    run = wb.evaluate([{"expected": said, "output": heard, **fields}], None, [evaluator])
    return run.scores.iloc[0]


@pytest.mark.parametrize(
    ("said", "heard", "alike"),
    [
        ("Aarushi", "Arushi", True),
        ("Geeta Shankar", "गीता शंकर", True),
        ("paanch sau", "500", True),
        ("मुझे डॉक्टर से मिलना है", "मुझे doctor से मिलना है", True),
        ("वह स्कूल गई", "vah school gayi", True),
        ("हिन्दी", "हिंदी", True),
        ("Hosahalli", "Hosa Halli", True),
        ("1-2 tablets", "12 tablets", False),
        ("किताब", "कातिब", False),
        ("किताब", "katib", False),
        ("कम", "काम", False),
        ("Sita", "Gita", False),
        ("बैंक बंद रहेगा", "bank khula rahega", False),
        ("call 1100", "call 110", False),
        ("मेरा नाम", "mera naam hai", False),
    ],
)
def test_sounds_alike(said, heard, alike):
    score = scored(wb.speech.sounds_alike(), said, heard)
    assert score.passed == alike and bool(score.reason) != alike


def test_terms_are_whole_words_and_numbers_in_any_grouping():
    heard = "Gitanjali of Hassan, nine eight four zero nine"
    score = scored(wb.speech.terms(), "Gita of Hassan, 98409", heard, terms="Gita; Hassan, 984 09")
    assert (score.value, score.reason) == (pytest.approx(2 / 3), "Missed: Gita")


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Pay 500, 600 or 700", "500; 600"),
        ("pin 560001, 9876543210", "560001; 9876543210"),
        ("rooms 251 375", "251; 375"),
        ("code four two seven, two times", "427; 2"),
        ("9876543210/9123456789", "9876543210; 9123456789"),
        ("我住在北京", "北京"),
    ],
)
def test_a_perfect_transcript_has_every_term(text, terms):
    assert scored(wb.speech.terms(), text, text, terms=terms).value == 1
    assert scored(wb.speech.terms(terms.split("; ")), text, text).value == 1


@pytest.mark.parametrize(
    ("term", "said", "heard"),
    [
        ("9876543210", "call 9876543210, 2 times", "call 1111111111, 2 times"),
        ("500", "pay 500", "pay 1500"),
        ("5", "5 degrees", "-5 degrees"),
        ("北京", "我住在北京", "我住在南京"),
    ],
)
def test_a_misheard_term_is_a_miss(term, said, heard):
    assert scored(wb.speech.terms([term]), said, heard).value == 0


def test_terms_may_be_a_list_that_was_read_back_as_text():
    score = scored(
        wb.speech.terms(), "Hassan, Mysuru South", "Hassan", terms="['Hassan', 'Mysuru, South']"
    )
    assert (score.value, score.reason) == (0.5, "Missed: Mysuru, South")


def test_one_list_of_terms_asks_only_for_those_that_were_said():
    districts = ["Hassan", "Mysuru", "Tumakuru"]
    assert scored(wb.speech.terms(districts), "Hassan or Tumakuru", "हसीन or तुमकुरु").value == 0.5
    assert scored(wb.speech.terms(districts, by_sound=True), "in Hassan", "in Hasan").value == 1
    assert scored(wb.speech.terms(districts), "Hello", "Hello").status == "n/a"


@pytest.mark.parametrize(
    ("heard", "wer"), [("₹৫০০", 0), ("₹500", 0), ("পাঁচশো টাকা", 0), ("কুড়ি টাকা", 0.5), ("$500", 0.5)]
)
def test_rupees_in_bengali(heard, wer):
    assert wb.speech.error_rates(["৫০০ টাকা"], [heard]).wer == wer
    assert wb.speech.normalise("আমার টাকা, ৫ টাকার") == "আমার টাকা 5 টাকার"


@pytest.mark.parametrize(
    ("said", "language", "written"),
    [
        ("எனக்கு ஐநூறு ரூபாய்", None, "எனக்கு ₹500"),
        ("இரண்டாயிரத்து ஐநூறு", "ta", "2,500"),
        ("ఐదు వందల యాభై రూపాయలు", "te", "Rs. 550"),
        ("2 లక్షలు", "te", "2,00,000"),
        ("এক লাখ পঞ্চাশ হাজার টাকা", "bn", "₹1,50,000"),
        ("वय पंचवीस आहे", "mr", "वय 25 आहे"),
        ("దాని నంబర్ నైన్ ఎయిట్ డబుల్ ఫోర్", "te", "దాని నంబర్ 9844"),
        ("இருபத்தி ஐந்து", "ta", "25"),
        ("দেড় লাখ", "bn", "150000"),
        ("পাঁচশ নয়", "bn", "500 নয়"),
        ("নয় আট নয়", "bn", "989"),
        ("plus nine one 98450 12345", "en", "+91 9845012345"),
        ("সাড়ে পাঁচশো", "bn", "550"),
        ("ಐನೂರ ಐವತ್ತು", "kn", "550"),
        ("वन हंड्रेड एंड फाइव रुपीज़", "hi", "₹105"),
        ("टू पॉइंट फाइव", "hi", "2.5"),
        ("மூவாயிரத்து ஐந்நூறு", "ta", "3500"),
        ("ਨੌਂ ਅੱਠ ਚਾਰ", "pa", "984"),
        ("नाइन एट डबल फोर", "hi", "9844"),
        ("ट्वेंटी फाइव थाउज़ेंड रुपये", None, "रु. 25000"),
    ],
)
def test_numbers_in_other_indian_languages(said, language, written):
    assert wb.speech.error_rates(said, written, language).wer == 0
    assert (
        wb.speech.error_rates(
            said, written.replace("5", "6").replace("8", "7").replace("2", "3"), language
        ).wer
        > 0
    )


def test_a_marathi_number_is_not_read_into_hindi():
    assert wb.speech.normalise("तेरा नाम", "hi") == "तेरा नाम"


@pytest.mark.parametrize(
    "marked",
    [
        "एजेंट: नमस्ते ग्राहक: जी",
        "00:01 Speaker 1: नमस्ते\n00:03 - 00:04 Speaker 2: जी",
        "(Speaker 1) नमस्ते (हँसी) *cough* जी",
        "1\n00:00:01,000 --> 00:00:02,500\nनमस्ते\n\n2\n00:00:03,000 --> 00:00:04,000\nजी",
    ],
)
def test_labels_and_time_stamps_are_not_words(marked):
    assert wb.speech.normalise(marked) == "नमस्ते जी"
    assert wb.speech.normalise("10:30 then: fine") == "10 30 then fine"


def test_a_vendors_whole_reply_is_read_for_its_transcript():
    clips = [{"expected": "call me", "vendor": '{"transcript": "call me", "confidence": 0.9}'}]
    assert wb.speech.compare_stt(clips, ["vendor"]).leaderboard().wer[0] == 0


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("come at 10.30", "come at 10:30", True),
        ("come at 10.30", "come at ten thirty", True),
        ("come at 9.05", "come at 09:05", True),
        ("at 14:30", "at fourteen thirty", True),
        ("at 10:00 a.m.", "at 10 AM", True),
        ("10:30 बजे", "साढ़े दस बजे", True),
        ("12/03/2024", "12-03-2024", True),
        ("it is 250", "it is two fifty", True),
        ("two and a half thousand", "2,500", True),
        ("half a million", "500,000", True),
        ("ரெண்டு ரூபாய்", "₹2", True),
        ("একশো নয়", "109", True),
        ("একশো নয় টাকা", "₹109", True),
        ("এটা একশো নয়", "এটা 100 নয়", True),
        ("पाँच सौ", "paanch sau", True),
        ("ट्वेंटी फाइव", "twenty five", True),
        ("10:00", "ten o'clock", True),
        ("10.30 to 10.45", "half past ten to quarter to eleven", True),
        ("10.30-11.30", "10:30-11:30", True),
        ("10.30am", "10:30 a.m.", True),
        ("$10.50", "ten dollars fifty", True),
        ("2.50 or 250", "two fifty or two fifty", True),
        ("12.03.2024", "12/3/2024", True),
        ("12032024", "12 03 2024", True),
        ("নয় টাকা", "9 টাকা", True),
        ("একশো নয় দুশো", "100 নয় 200", True),
        ("10:30", "one thousand thirty", False),
        ("10:30 or 10.3", "10:30 or 10:30", False),
        ("10:00", "eleven o'clock", False),
        ("12/03/2024", "03/12/2024", False),
        ("two fifty", "two hundred fifty", False),
        ("I have two. Fifty left", "I have 250 left", False),
        ("दस बीस", "1020", False),
        ("10:30", "10.3", False),
        ("10:00", "1000", False),
        ("10.05", "1005", False),
        ("2:50", "250", False),
        ("100 নয়", "109", False),
        ("पाँच सौ", "five hundred", False),
        ("paanch sau", "five hundred", False),
        ("पच्चीस", "ट्वेंटी फाइव", False),
        ("ஐநூறு", "पाँच सौ", False),
        ("I do not know", "I two not know", False),
    ],
)
def test_numbers_match_if_they_can_sound_alike(one, other, is_same):
    for across in False, True:
        rates = wb.speech.error_rates([one, other], [other, one], "hi", across_scripts=across)
        assert (rates.rows["wer"] == 0).tolist() == [is_same] * 2


@pytest.mark.parametrize(
    ("term", "heard", "other"),
    [("10:30", "at 10.30", "at 10.3"), ("109", "একশো নয়", "একশো"), ("250", "two fifty", "2:50")],
)
def test_a_term_is_heard_in_any_way_that_it_can_be_said(term, heard, other):
    terms = wb.speech.terms([term])
    assert scored(terms, term, heard).value == scored(terms, heard, term).value == 1
    assert scored(terms, term, other).value == 0


def test_a_translated_number_is_one_error_but_the_right_term():
    said, heard = "मुझे पाँच सौ दो ना", "मुझे five hundred and two ना"
    for evaluator in wb.speech.wer(), wb.speech.wer(across_scripts=True):
        assert scored(evaluator, said, heard).reason == "मुझे [-502-]{+502(en)+} ना"
    assert not scored(wb.speech.sounds_alike(), said, heard).passed
    assert scored(wb.speech.terms(["502"]), said, heard).value == 1
