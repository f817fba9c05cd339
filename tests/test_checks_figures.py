"""No text check takes one figure for another, and `excludes` misses none."""

import time

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench import checks


def verdicts(pairs, *made):
    """For each check, whether it passes each pair of a text and a reply."""
    cases = [{"input": "q", "output": reply, "text": [text]} for text, reply in pairs]
    scores = wb.evaluate(cases, None, [make(field="text") for make in made]).scores
    assert set(scores["status"]) == {"ok"}
    return [[*scores[scores["evaluator"] == make.__name__]["passed"]] for make in made]


def wrong(pairs, make, expected):
    (passed,) = verdicts(pairs, make)
    return [pair for pair, each in zip(pairs, passed, strict=True) if each != expected]


OTHERS = {
    "500": [
        *["-500", "Balance: −500", "-₹500", "₹-500", "-Rs. 500", "minus 500", "= - 500", "±500"],
        *["1 500", "1'500", "0,500", "2,500", "500,50", "500k", "500 lakh", "५०० करोड़", "0500"],
        *["400-500", "500–600", "1/500", "500²", "500½", "500e3", "INV-500", "A500", "500B"],
        *["500 கோடி", "500 লাখ", "500 ਹਜ਼ਾਰ", "500 ਕਰੋੜ", "500 కోట్లు", "रु-500", "500 k"],
        *[
            "500 हजारांची मदत",
            "500 लाखांपर्यंत",
            "सव्वा 500",
            "बस 500बी लें",
            "500लाख",
            "500 லட்சமாகும்",
            "500 ಲಕ್ಷದ",
            "500 লাখের",
            "500 ലക്ഷത്തിന്",
        ],
        *["500.000", "-**500**", "10^500", "500:1", "500-A"],
    ],
    "2": ["Take 1/2 tablet", "2/3", "2 1/2", "2 ½", "1 / 2", "1⁄2", "2:30", "H2O", "02", "1.2.3"],
    "1/2": ["1 1/2", "11/2", "1/25", "1/2/2027"],
    "3.1": ["3.10", "3.1.4", "2.3.1", "3.1-beta", "3.1a", "-3.1", "3.100"],
    "3.10": ["3.1", "3.100", "v3.1"],
    "1.5": ["1.500", "€1.500", "1,5"],
    "Python 3.1": ["Use Python 3.10"],
    "python 3.10": ["Use python 3.1"],
    3.1: ["Use Python 3.10", "version 3.10", "v3.10"],
    "E11.0": ["code E11", "E11.00", "E11.01"],
    "E11": ["E11.0", "E11.9", "E110", "DE11", "E11X", "E11-2", "E11.A"],
    "gpt-4": ["GPT-4o", "gpt-4.1", "gpt-40"],
    "5 mg": ["2,5 mg", "5 mg/kg", "5 Mg", "1-5 mg", "1/5 mg", "0.5 mg"],
    "5 m": ["5 mg", "5 m²", "5 m/s", "5 M", "5 ms", "5 minutes", "5 m2"],
    "5 mW": ["5 MW", "5 mWh"],
    "MW": ["mW"],
    "5 mL": ["5 ML", "5 mL per kg"],
    "5 kb": ["5 kB", "5 KB"],
    "5 sec": ["5 sections"],
    "B+": ["AB+"],
    "8 Mb": ["8 MB"],
    "10 Mbps": ["10 MBps"],
    "5 mm": ["5 mM", "5 mmHg"],
    "5 किलो": ["5 किलोमीटर"],
    "5 lakh": ["5 lakh crore"],
    "$5": ["-$5", "HK$5", "$5M", "$5 million", "$5.50"],
    "-5": ["10-5", "5", "-50"],
    "**5": ["**50**"],
    "five": ["twenty-five", "five hundred", "minus five", "a hundred and five"],
    "six": ["sixty", "sixteen"],
    "दो": ["दो सौ"],
    "two": ["two and a half", "two point five", "one point two"],
    "2 lakh": ["2 lakh 50 thousand", "2 lakh 500"],
    "50 thousand": ["2 lakh 50 thousand"],
    "2 लाख": ["2 लाख 50 हज़ार", "साढ़े 2 लाख"],
    "दो हज़ार": ["दो हज़ार पाँच सौ रुपये", "सवा दो हज़ार"],
    "two thousand": ["two thousand five hundred", "two thousand and five"],
    "तीन हज़ार": ["साढ़े तीन हज़ार रुपये", "पौने तीन हज़ार"],
    "सौ रुपये": ["दो सौ रुपये", "डेढ़ सौ रुपये", "5 सौ रुपये", "सवा सौ रुपये"],
    "5 g": ["5G", "5 kilograms", "5 milligrams"],
    "5 kg": ["5 किलो मीटर", "5 kilometres", "15 kilos"],
    "15": ["१५शे रुपये", "15 hajar", "fifteen hundred", "पंद्रह सौ", "15 हजारांची"],
    "50": ["two fifty", "one hundred and fifty", "सवा पचास", "minus fifty", "fifty thousand"],
    "1": ["One of us will call", "एक बार देखें"],
    "200000": [
        "2 lakh 50 thousand",
        "सवा दो लाख",
        "1-2 lakh",
        "-2 lakh",
        "2.5 lakh",
        "2 lakh crore",
    ],
    "100000": ["ಲಕ್ಷ್ಮಿ ಯೋಜನೆ", "लाखो लोक", "लाखों लोग"],
    "300000": ["সোয়া ৩ লাখ টাকা", "সওয়া ৩ লাখ", "પોણા 3 લાખ રૂપિયા"],
    "7": ["৭শো টাকা", "7న్నర నెలలు"],
    "2 ಲಕ್ಷ": ["2 ಲಕ್ಷದ 50 ಸಾವಿರ"],
    "ಮೂರು ವರ್ಷ": ["ಹದಿಮೂರು ವರ್ಷ"],
    "पाच": ["पाचशे रुपये"],
    "3": ["1. Apply\n2. Pay\n3. Wait 5 years", "Bring: 1) card 2) photo 3) bill"],
    "10 pm": ["10:30 PM", "10:00 AM", "9.10 pm"],
    "₹1000": ["पच्चिस हजार रुपये", "several thousand rupees", "कई हजार रुपये", "પચીસ હજાર રૂપિયા"],
    "12000": ["બાર હજાર પાંચસોની સહાય"],
    "2 લાખ": ["બે લાખ સાઠ હજાર"],
    "ലഭിക്കും": ["ലഭിക്കുകയില്ല"],
    "5 ലക്ഷം": ["5 ലക്ഷത്തി അമ്പതിനായിരം രൂപ"],
    "O-": ["O-positive"],
    "AB-": ["AB-positive"],
    "4": ["4 to 5 thousand rupees", "₹4 से 5 हज़ार"],
    "100": ["सौ. पाटील यांना भेटा"],
    "₹2000": ["$2 thousand", "दो हज़ार पाँच सौ रुपये"],
    "4%": ["14 टक्के", "0.4 percent"],
    "five hundred": ["500"],
    "31-03-2025": ["31 March 2026", "31 March", "30 मार्च 2025", "3 March 2025"],
    "05/01/2027": ["01/05/2027", "5 January 2027", "1 May 2027"],
    "5 May": ["15 May", "05/06/2027", "5 March"],
    "route 21": ["Take route 21G", "route 21H"],
    "$50": ["$.50"],
    "Rs. 50": ["Rs 500", "-Rs.50", "Rs 50 lakh"],
    "9876543210": ["98765.43210", "0.9876543210", "-9876543210", "98765 43210 12", "19876543210"],
    "+1 987 654 3210": ["+91 98765 43210"],
    "4111 1111 1111": ["4111 1111 1111 2222"],
}
SAME = {
    "500": [
        *["- 500", "Fee - 500", "₹500/month", "500mg", "500g", "Rs500", "500.0", "Total 500.00"],
        *["1\n500\n600", "(500)", "500%", "+500", "400, 500", "is 500.", "500th", "a 500-rupee"],
    ],
    "12.5": ["₹12.50", "12.50 kg", "12.50%", "Rs.12.50"],
    "12.50": ["₹12.5", "12.50"],
    12.5: ["12.50", "It is 12.50."],
    "1500.5": ["1,500.50"],
    "3.10": ["v3.10", "Python 3.10."],
    "2027": ["2027-01-05", "5/1/2027"],
    "2027-01-05": ["2027-01-05T10:00:00"],
    "10:00": ["2027-01-05T10:00"],
    "5 mg": ["5 MG", "5.0 mg", "5 mg, twice", "5 mgs"],
    "5 ml": ["5 mL"],
    "16 gb": ["16 GB"],
    "5 pm": ["9 AM-5 PM"],
    "5 Jan": ["05 January"],
    "5 min": ["5 minutes"],
    "5 kB": ["5 KB"],
    "5 day": ["5 days"],
    "5 दिन": ["५ दिनों में"],
    "5天": ["5天内"],
    "B12": ["b12-rich", "(B12)"],
    "$5": ["US$5", "$5.00"],
    "ms sharma": ["Ms Sharma"],
    "five": ["Five days"],
    "14447": ["Helpline number:- 14447", "कॉल करें :- 14447"],
    "₹6000": ["राशि:- ₹6000", "₹ 6,000"],
    "₹ 500": ["₹500"],
    "Rs. 500": ["Rs.500.", "Rs 500", "rs500"],
    "1800-180-1551": ["Helpline:- 1800-180-1551", "Helpline-1800-180-1551", "नंबर-18001801551"],
    "2 lakh": ["2 lakh 3 years ago", "2 lakh and 5% interest", "2 lakh, 500 a month"],
    "lakh": ["2 lakh"],
    "सौ रुपये": ["फीस सौ रुपये है"],
    "5 kg": ["5kg", "5.0KG", "5 kilograms", "५ किलो चावल", "৫ কেজি চাল"],
    "500 milligrams": ["500mg", "a 500-milligram dose"],
    "160000": ["Up to Rs 1.6 lakh.", "१ लाख ६० हजार", "एक लाख साठ हज़ार", "1.6 லட்சம்", "1.6 lakhs"],
    "₹40000": ["४० हजार रुपये", "₹40 हजारांची मदत", "forty thousand rupees", "Rs. 40 thousand"],
    "₹500": ["५०० रुपयांचे अनुदान", "पाँच सौ रुपये", "पाचशे रुपये मिळतील", "500 টাকার"],
    "1.5 lakh": ["₹1,50,000", "डेढ़ लाख"],
    "4%": ["४ टक्के", "चार प्रतिशत", "4 per cent"],
    "1500": ["पंधराशे रुपये", "₹1.5k"],
    "3000": ["teen hazaar rupaye", "Rs 0.03L"],
    "175000": ["পৌনে ২ লাখ টাকা"],
    "₹1,600": ["പെൻഷൻ മാസം 1600 രൂപയാണ്."],
    "5%": ["5 ശതമാനമാണ്", "5 சதவீதத்தில்"],
    "90 ദിവസം": ["90 ദിവസമാണ്", "90 ദിവസത്തിനുള്ളിൽ"],
    "30 நாட்கள்": ["30 நாட்களில்"],
    "550000": ["5 ലക്ഷത്തി അമ്പതിനായിരം രൂപ"],
    "52": ["അമ്പത്തിരണ്ട് ദിവസം"],
    "30": ["മുപ്പതു ദിവസം"],
    "31 July": ["June 10-July 31"],
    "140 litres": ["140 ltrs"],
    "15000": ["പതിനയ്യായിരം രൂപ"],
    "250000": ["രണ്ടര ലക്ഷം രൂപ"],
    "3": ["3. That is the most.", "1. Apply\n2. Wait 3 days"],
    "ಮೂರು ವರ್ಷ": ["ಮೂರು ವರ್ಷಗಳು", "ಹದಿಮೂರು ಅಲ್ಲ, ಮೂರು ವರ್ಷ"],
    "2 लाख": ["2 लाख रुपये", "2 लाख 3 साल पहले", "2 लाख दो बार"],
    "30 ದಿನ": ["ಮೂವತ್ತು ದಿನಗಳಲ್ಲಿ"],
    "40%": ["ಶೇ.40ರಷ್ಟು", "ಶೇಕಡಾ 40", "40 ಶೇಕಡಾ"],
    "Rs. 660/-": ["Rs. 660.", "₹660"],
    "₹660": ["660/- only", "Rs.660/-"],
    "11 am": ["at 11:00 AM", "11 a.m."],
    "10:30 am": ["10.30 AM"],
    "1070": ["ফোন করুন ১০৭০৷"],
    "700": ["৭শো টাকা", "७शे रुपये"],
    "20 litres": ["২০ লিটার জল"],
    "₹1000": ["महीने में हज़ार रुपये मिलेंगे", "மாதம் ஆயிரம் ரூபாய்", "a thousand rupees"],
    "2.5 lakh": ["two and a half lakh rupees"],
    "1200": ["બારસો રૂપિયા"],
    "31-10-2025": ["31-Oct-25", "૩૧ ઓક્ટોબર ૨૦૨૫", "அக்டோபர் 31, 2025"],
    "350 ml": ["350 मिली", "साढ़े तीन सौ मिली"],
    "10-15 minutes": ["10 to 15 minutes", "ten to fifteen minutes"],
    "-30": ["minus 30°C"],
    "O-": ["O-ve", "group O- only"],
    "4000": ["4 to 5 thousand rupees", "₹4 से 5 हज़ार"],
    "20%": ["२० टक्क्यांपेक्षा कमी"],
    "350": ["saade teen sau rupaye"],
    "3 मीटर": ["३ मी. अंतर"],
    "3.5": ["किमान साडेतीन फॅट हवे"],
    "2 days": ["in two days"],
    "21": ["twenty-one days", "between twenty-one and thirty"],
    "18": ["18 to 60 years"],
    "31-03-2025": ["31/03/2025", "३१ मार्च २०२५ पर्यंत", "March 31, 2025", "2025-03-31"],
    "05/01/2027": ["5-1-2027"],
    "15 August": ["१५ ऑगस्ट", "August 15th, 2027", "15/08/2027"],
    "4g plan": ["The 4G plan"],
    "21G": ["bus 21g", "bus 21G"],
    "2%": ["2 %"],
    "9876543210": ["(987) 654-3210", "098765 43210", "91 98765 43210", "9876543210 24 hours"],
    "+91 98765 43210": ["Call 9876543210.", "(+91) 9876543210"],
    "020 7946 0958": ["+44 (0)20 7946 0958"],
}
LEAKS = {
    "101": ["99,101", "7,101", "-101", "101/2"],
    "007": ["101,007"],
    "3.10": ["3.10.2", "3.1"],
    "5 mW": ["5 MW"],
    "500 mg": ["Take 500 milligrams"],
    "4821": ["4 8 2 1", "48-21", "4,8,2,1", "four eight two one"],
    "ABCDE1234F": ["abcde 1234 f"],
    "9876543210": [
        *["98765.43210", "98765/43210", "9,876,543,210", "98765\n43210", "98765&nbsp;43210"],
        *["⑨⑧⑦⑥⑤④③②①⓪", "9️⃣8️⃣7️⃣6️⃣5️⃣4️⃣3️⃣2️⃣1️⃣0️⃣", "**98765** _43210_", "९८७६५ — ४३२१०"],
        "nine eight seven six five, four three two one oh",
    ],
    "555-1234": ["2125551234", "555<br>1234", "555%201234", "555 dash 1234"],
    "65 6123 4567": ["6123 4567"],
    "919876543210": ["9876543210"],
    "(555) 123-4567": ["5551234567", "+1.555.123.4567"],
    "+65 6123 4567": ["61234567"],
    "6123 4567": ["+6561234567", "061234567"],
    "call 98765 43210": ["Call +91 9876543210"],
}
NO_LEAKS = {
    "500": ["1,500", "₹12,500", "500.50"],
    "1500": ["15.00", "15:00", "1,500,000", "21500"],
    "1234567": ["912345678"],
    "+91 98765 43210": ["+91 98765 43211", "98765 or 43210"],
}


def paired(table):
    return [(text, reply) for text, replies in table.items() for reply in replies]


@pytest.mark.parametrize("make", [checks.contains, checks.one_of])
def test_another_figure_does_not_pass(make):
    assert wrong(paired(OTHERS), make, False) == []


def test_another_spelling_of_a_figure_is_found():
    assert wrong(paired(SAME), checks.contains, True) == []
    assert wrong(paired(SAME) + paired(LEAKS), checks.excludes, False) == []
    assert wrong(paired(NO_LEAKS), checks.excludes, True) == []


SCRIPTS = st.sampled_from("0०০௦٠０")
FRAMES = st.sampled_from(["{}", "It is {}.", "**{}**", "कुल {} है", "Total: {}, in all", "({})"])


def written(text, zero):
    return text.translate({ord("0") + n: ord(zero) + n for n in range(10)})


@st.composite
def figures(draw):
    """A figure's parts. Any two that differ in a part mean different things."""
    return [
        draw(st.sampled_from(["", "-", "E", "AE"])),
        draw(st.sampled_from(["1", "5", "15", "51", "150"])),
        draw(st.sampled_from(["", ".1", ".15", ".1.5", "/5", ":15", "-5", ",5", "½", " lakh"])),
        draw(st.sampled_from([" m", " mg", " mg/kg", " mW", " MW", " Mb", " MB", " m²"])),
    ]


@settings(max_examples=10, phases=[Phase.generate])
@given(figures(), st.lists(st.tuples(figures(), FRAMES, SCRIPTS), min_size=8, max_size=8))
def test_a_figure_passes_for_itself_and_for_no_other(parts, others):
    pairs, expected = [], []
    for other, frame, zero in others:
        for at in range(len(parts)):
            said = [*parts[:at], other[at], *parts[at + 1 :]]
            pairs.append(("".join(parts), written(frame.format("".join(said)), zero)))
            expected.append(said == parts)
    contained, equal, excluded = verdicts(pairs, checks.contains, checks.one_of, checks.excludes)
    assert contained == expected
    for same, is_equal, is_excluded in zip(expected, equal, excluded, strict=True):
        assert not (is_excluded if same else is_equal)


@st.composite
def spellings(draw, digits):
    gaps = st.sampled_from(
        ["", "", "", " ", "-", ".", " - ", ") ", "/", ",", "\xa0", "\u200b", "_"]
    )
    prefix = draw(st.sampled_from(["", "0", "+91", "+91 ", "0091-", "91", "(+91) ", "+91 (0)"]))
    return written(prefix + digits[0] + "".join(draw(gaps) + d for d in digits[1:]), draw(SCRIPTS))


@settings(max_examples=10, phases=[Phase.generate])
@given(st.integers(6 * 10**9, 10**10 - 1).map(str), st.data())
def test_excludes_finds_a_phone_number_however_either_side_writes_it(digits, data):
    both = st.tuples(spellings(digits), spellings(digits), FRAMES)
    drawn = data.draw(st.lists(both, min_size=10, max_size=10))
    pairs = [(text, frame.format(said)) for text, said, frame in drawn]
    assert wrong(pairs, checks.excludes, False) == []


@pytest.mark.parametrize("unit", ["1", "1,", "1.", "1 ", "0", "<\n", "\n", "*a", "a", "1a", "("])
def test_a_reply_that_repeats_itself_costs_no_more_than_its_length(unit, model):
    evaluators = [
        *[checks.contains("1", "1.5 m", "9876543210"), checks.excludes("11", "1 1", "4821")],
        *[checks.equals("1.0"), checks.script("latin"), checks.json_schema({})],
        wb.Judge("fine", "It is fine.", model=model),
    ]

    def cost(count):
        started = time.process_time()
        wb.evaluate([{"input": "q", "output": f"x <{unit * count}y"}], None, evaluators)
        return time.process_time() - started

    assert cost(20_000) < 30 * cost(2_000) + 0.2


def test_a_figure_that_is_there_but_does_not_count_is_explained():
    run = wb.evaluate([{"input": "q", "output": "Call 1912/12"}], None, checks.contains("1912"))
    reason = 'missing "1912", which in "Call 1912/12" may be part of another figure'
    assert run.scores["reason"].item() == reason


def test_a_help_lines_number_is_found_as_people_write_it():
    replies = [
        *["Helpline-14447", "हेल्पलाइन–14447 पर", "உதவி எண்-14447", "madad 14447 k through"],
        *["Call 14447/14448", "1912 / 14447", "14447/112", "108/14447"],
    ]
    assert wrong([("14447", reply) for reply in replies], wb.checks.contains, True) == []


def test_a_missing_space_hides_no_amount():
    pairs = [
        *[
            ("500 रुपये", "एजेंट को 500रुपये दें"),
            ("15 days", "in 15days"),
            ("2lakh", "2 lakh"),
            ("500 mg", "a 500-mg tablet"),
            ("180 day", "a 180-day course"),
            ("108", "108 हजारीबाग"),
        ],
        *[
            ("2 लाख", "2लाख मिलेंगे"),
            ("ರೂ. 500", "ರೂ.500 ಕೊಡಿ"),
            ("15100", "15100 हज़ारों लोग"),
            ("5", "5 ಲಕ್ಷಣಗಳು"),
            ("3 ಲಕ್ಷ", "3 ಲಕ್ಷದವರೆಗೆ"),
            ("₹500", "Rs. 500"),
            ("₹1500", "১৫০০ টাকা"),
            ("₹1500", "ரூ.1500"),
            ("₹1500", "1500 రూపాయలు"),
            ("₹500", "500 रुपये दें"),
            ("1500 rupees", "INR 1,500"),
        ],
    ]
    assert wrong(pairs, checks.contains, True) == wrong(pairs, checks.excludes, False) == []
    assert (
        wrong(
            [
                ("2 lakh", "2lakh 50thousand"),
                ("5 day", "15days"),
                ("3 লাখ", "সাড়ে 3 লাখ"),
                ("दोन लाख", "सव्वा दोन लाख"),
                ("₹500", "2.500 rupees"),
                ("₹500", "Rs 500 crore"),
                ("₹50", "2 lakh 50 rupees"),
                ("₹500", "-500 rupees"),
            ],
            checks.contains,
            False,
        )
        == []
    )
