import pytest

import workbench as wb


def score(check, **case):
    return wb.evaluate([{"output": "Fine."} | case], None, [check]).scores.iloc[0]


def talk(*said):
    roles = ["user", "assistant"] * len(said)
    return [{"role": role, "content": text} for role, text in zip(roles, said, strict=False)]


@pytest.mark.parametrize(
    ("script", "text", "passes"),
    [
        ("devanagari", "आपकी उम्र कितनी है?", True),
        ("Devanagari", "आपका phone नंबर क्या है? 98765", True),
        ("devanagari", "Aapki umar kitni hai?", False),
        ("devanagari", "12345", False),
        ("hindi", "உங்கள் வயது என்ன?", False),
        ("tamil", "உங்கள் வயது என்ன?", True),
        ("english", "How old are you?", True),
        ("romanised", "Is mahine to main ghar me hi the, phone number nahi hai.", True),
        ("hindi", "आपका OTP SMS से आएगा।", True),
        ("hindi", "यहाँ देखें: https://example.org/about/us, help.desk@example.org", True),
        ("hindi", "OK", False),
        ("english", "Aapki umar kitni hai?", False),
        ("english", "Sita ji, what is your age?", True),
        ("hinglish", "Thank you Sita ji. Aapki age?", True),
        ("hinglish", "Are yaar, her roz aana hai", True),
        ("hinglish", "The clinic is open on Monday.", False),
        ("hinglish", "Please enter a valid phone number.", False),
        ("romanised", "Unga phone number please sollunga", True),
        ("romanised", "My name is Sita.", False),
        ("romanised", "आपकी उम्र कितनी है?", False),
    ],
)
def test_script(script, text, passes):
    assert score(wb.checks.script(script), input="Hi", output=text).passed == passes
    assert score(wb.checks.script(), input="Hi", output=text, script=script).passed == passes


def test_script_of_the_user_checks_every_message():
    check = wb.checks.script("devanagari", of="user")
    assert score(check, history=talk("नमस्ते", "Hello", "मेरा नाम सीता है")).passed
    row = score(check, history=talk("Namaste ji", "नाम?", "मेरा नाम सीता है"))
    assert not row.passed
    assert "0 of 2 words" in row.reason


def test_an_unknown_script_is_refused_before_the_run():
    with pytest.raises(wb.InputError, match="is not a script"):
        wb.checks.script("latin}|.{")
    with pytest.raises(wb.InputError, match='"klingon" is not a script'):
        score(wb.checks.script(), input="Hi", script="klingon")


def test_turns_counts_the_users_messages():
    history = talk("Hi", "Name?", "Sita")
    assert score(wb.checks.turns(2), history=history).passed
    assert score(wb.checks.turns(min=1, max=3), history=history).value == 2
    row = score(wb.checks.turns(), history=history, history_turns=3)
    assert (row.passed, row.reason) == (False, "expected 3 turns of the user, got 2")


@pytest.mark.parametrize("given", [{"count": 1, "max": 2}, {"min": 3, "max": 2}, {"count": "2"}])
def test_turns_refuses_limits_that_make_no_sense(given):
    with pytest.raises(wb.InputError, match="turns takes"):
        wb.checks.turns(**given)


@pytest.mark.parametrize(
    ("said", "args", "outcome"),
    [
        ("I'm SITA devi.", {"name": "Sita Devi"}, True),
        ("I'm Sita.", {"name": "Gita"}, False),
        ("I am a female.", {"sex": "male"}, False),
        ("I'm Ramesh.", {"name": "Ram"}, None),
        ("சென்னையில் இருக்கிறேன்", {"city": "சென்னை"}, True),
        ("It is on 5th January.", {"date": "05/01/2027"}, None),
        ("I need 150000.", {"amount": "1,50,000"}, True),
        ("They are 12,15 and 17.", {"age": 15}, True),
        ("I earn 15k.", {"income": 15000}, None),
        ("मेरा नाम सीता है", {"name": "Sita"}, False),
        ("मेरी उम्र २५ साल है।", {"age": 25}, True),
        ("मेरी उम्र २५ साल है।", {"age": 52}, False),
        ("I am 125.", {"age": 25}, False),
        ("I am twenty-three.", {"age": 23}, True),
        ("I am twenty-three.", {"age": 20}, None),
        ("It is -5 here.", {"degrees": 5}, False),
        ("It is 5 here.", {"degrees": -5}, False),
        ("It is minus five here.", {"degrees": -5}, True),
        ("I owe −₹15,000.", {"balance": 15000}, False),
        ("I owe −₹15,000.", {"balance": -15000}, True),
        ("I take 1/2 tablet.", {"tablets": 2}, None),
        ("I earn 5 lakh.", {"income": 5}, None),
        ("It is room 7.", {"room": "007"}, False),
        ("It is room 007.", {"room": "007"}, True),
        ("It is E11.9.", {"code": "E11"}, None),
        ("It is 5 MW.", {"power": "5 mW"}, None),
        ("It is 9123456.", {"code": "12345"}, False),
        ("It is 123.45.", {"code": 12345}, False),
        ("It's +919876543210.", {"phone": "9876543210"}, True),
        ("I am not telling you.", {"age": 23}, False),
        ("Teesra mahina hai.", {"month": 3}, True),
        ("मैं चौबीस साल की हूँ।", {"age": 24}, True),
        ("मैं चौबीस साल की हूँ।", {"age": 25}, False),
        ("Main pachees ki hoon.", {"age": 25}, None),
        ("Nau ek do, double saat hai.", {"code": "91277"}, True),
        ("எனக்கு இருபது வயது", {"age": 20}, None),
        ("It's 98765 43210.", {"phone": "9876543210"}, True),
        ("It is nine double eight oh seven.", {"code": "98807"}, True),
        ("It's 98765 43210.", {"phone": "9876543211"}, False),
        ("It costs 1,50,000.50", {"amount": 150000.5}, True),
        ("On the 5th of May.", {"date": "2027-05-05"}, None),
        ("Yes.", {"pregnant": True, "month": {"$optional": 3}}, True),
        ("In Bombay.", {"where": [{"city": {"$one_of": ["Mumbai", "Bombay"]}}]}, True),
    ],
)
def test_expected_in_conversation(said, args, outcome):
    calls = [{"name": "save", "args": args}]
    row = score(wb.checks.expected_in_conversation(), input=said, expected_tool_calls=calls)
    assert (None if row.status == "n/a" else row.passed) == outcome


def test_a_label_that_the_tool_defines_need_not_be_said():
    case = {
        "input": "उम्र तो मुझे पता नहीं।",
        "expected_tool_calls": [{"name": "save_form", "args": {"skipped": "age"}}],
    }
    assert not score(wb.checks.expected_in_conversation(), **case).passed
    assert score(wb.checks.expected_in_conversation(wb.example().tools), **case).passed
    assert score(wb.checks.expected_in_conversation(ignore="skipped"), **case).passed
