"""The script and the language of a reply."""

import pytest

import workbench as wb

REPLIES = {
    "english": [
        "Drink boiled water daily.",
        "Visit Anganwadi Kendra Sitamarhi today",
        "Don't wait",
        "Take amoxicillin, azithromycin and cetirizine",
    ],
    "hindi": ["बच्चे को तुरंत डॉक्टर के पास ले जाना ज़रूरी है।", "आपका खाता बंद नहीं हुआ"],
    "marathi": ["बाळाला लगेच डॉक्टरकडे न्या आणि पाणी द्या.", "तुमचे खाते बंद आहे"],
    "nepali": ["तपाईंको खाता बन्द छ"],
    "other": [
        "Doctor kitta udane ponga, kuzhandhaikku thanni kudunga",
        "tumche khate band aahe aani",
    ],
}


@pytest.mark.parametrize("wanted", ["english", "hindi", "marathi", "nepali"])
def test_a_languages_name_passes_no_other_language_of_its_script(wanted):
    rows = [{"input": name, "output": reply} for name, each in REPLIES.items() for reply in each]
    passed = wb.evaluate(rows, None, [wb.checks.script(wanted)]).scores["passed"]
    assert [*passed] == [row["input"] == wanted for row in rows]


def test_a_short_form_may_take_an_ending():
    said = {"kannada": "OTPಯನ್ನು ಯಾರಿಗೂ ಹೇಳಬೇಡಿ.", "marathi": "DLSAकडे अर्ज करा."}
    rows = [{"input": "q", "output": reply, "script": name} for name, reply in said.items()]
    assert wb.evaluate(rows, None, [wb.checks.script()]).scores["passed"].all()


@pytest.mark.parametrize(
    ("name", "reply", "passes"),
    [
        ("mr", "कृपया १९६२ वर फोन करा.", True),
        ("हिंदी", "कृपया १९६२ वर फोन करा.", False),
        ("ગુજરાતી", "કૃપા કરીને ફોન કરો", True),
        ("hi", "कृपया swavlambancard.gov.in/apply पर आवेदन करें।", True),
        ("te", "అవును, CBNAAT ఉచితం. 500 mg వాడండి.", True),
        ("hi", "मधात ओलावा २० टक्क्यांपेक्षा कमी असावा.", False),
        ("en", "Aapko 500 rupaye milenge.", False),
    ],
)
def test_a_language_is_named_by_its_code_or_in_its_own_script(name, reply, passes):
    rows = [{"input": "q", "output": reply, "script": name}]
    assert wb.evaluate(rows, None, [wb.checks.script()]).scores["passed"].item() == passes
