import pytest

import workbench as wb
from workbench.evaluators.base import Attempt
from workbench.generation.verifying import dimension_checks
from workbench.loops import run_sync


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
        ("english", "Apna Aadhaar card lekar bank branch jaiye, claim form bhar dijiye", False),
        ("english", "Aap claim form app par submit kar dijiye", False),
        ("english", "Omega Bodega, Senegal: revenge challenge", True),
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


def test_the_script_checks_refusals_give_a_call_that_works():
    case = {"input": "Hi", "output": "नमस्ते", "topic": "greeting", "language": "Hindi"}
    with pytest.raises(wb.InputError, match=r'script\("devanagari"\).*\(field="language"\)'):
        score(wb.checks.script(), **case)
    with pytest.raises(wb.InputError, match='from a column, pass field="language"'):
        wb.checks.script("language")
    with pytest.raises(wb.InputError, match=r'Mend its "topic"\. Or name .*script\(field='):
        score(wb.checks.script(field="topic"), **case)
    assert score(wb.checks.script(field="language"), **case).passed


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
        ("I'm Ramesh.", {"name": "Ram"}, False),
        ("சென்னையில் இருக்கிறேன்", {"city": "சென்னை"}, True),
        ("It is on 5th January.", {"date": "05/01/2027"}, True),
        ("I need 150000.", {"amount": "1,50,000"}, True),
        ("They are 12,15 and 17.", {"age": 15}, True),
        ("I earn 15k.", {"income": 15000}, True),
        ("मेरा नाम सीता है", {"name": "Sita"}, True),
        ("मेरी उम्र २५ साल है।", {"age": 25}, True),
        ("मेरी उम्र २५ साल है।", {"age": 52}, False),
        ("I am 125.", {"age": 25}, False),
        ("I am twenty-three.", {"age": 23}, True),
        ("I am twenty-three.", {"age": 20}, False),
        ("It is -5 here.", {"degrees": 5}, False),
        ("It is 5 here.", {"degrees": -5}, False),
        ("It is minus five here.", {"degrees": -5}, True),
        ("I owe −₹15,000.", {"balance": 15000}, False),
        ("I owe −₹15,000.", {"balance": -15000}, True),
        ("I take 1/2 tablet.", {"tablets": 2}, False),
        ("I earn 5 lakh.", {"income": 5}, False),
        ("It is room 7.", {"room": "007"}, False),
        ("It is room 007.", {"room": "007"}, True),
        ("It is E11.9.", {"code": "E11"}, False),
        ("It is 5 MW.", {"power": "5 mW"}, None),
        ("It is 9123456.", {"code": "12345"}, False),
        ("It is 123.45.", {"code": 12345}, False),
        ("It's +919876543210.", {"phone": "9876543210"}, True),
        ("I am not telling you.", {"age": 23}, False),
        ("Teesra mahina hai.", {"month": 3}, True),
        ("मैं चौबीस साल की हूँ।", {"age": 24}, True),
        ("मैं चौबीस साल की हूँ।", {"age": 25}, False),
        ("Main pachees ki hoon.", {"age": 25}, True),
        ("Nau ek do, double saat hai.", {"code": "91277"}, True),
        ("எனக்கு இருபது வயது", {"age": 20}, True),
        ("It's 98765 43210.", {"phone": "9876543210"}, True),
        ("It is nine double eight oh seven.", {"code": "98807"}, True),
        ("It's 98765 43210.", {"phone": "9876543211"}, False),
        ("It costs 1,50,000.50", {"amount": 150000.5}, True),
        ("On the 5th of May.", {"date": "2027-05-05"}, True),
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


def verified(said, **args):
    """`said` has the user's and the agent's messages in turn, with a bar between them."""
    calls = [{"name": "save", "args": args}]
    case = wb.load_cases([{"history": talk(*said.split("|")), "expected_tool_calls": calls}])[0]
    row = run_sync(wb.checks.expected_in_conversation().score(Attempt(case, wb.Output())))
    return row.passed


@pytest.mark.parametrize(
    ("said", "given", "others"),
    [
        # Numbers inside numbers
        ("My number is 9845012345", "9845012345", ["984501234", "845012345", 98450, 45]),
        ("It is 98450 12345.", "9845012345", ["98450", 12345]),
        ("+91 98450-12345", "9845012345", ["919845012", "+449845012345"]),
        ("It is 09845012345", "+919845012345", ["0984501234"]),
        ("I am twenty five years old", 25, [20, 5, 205]),
        ("twenty five", "25", [20, "5"]),
        ("I earn two thousand five hundred rupees", 2500, [2000, 500, 2, 5]),
        ("one hundred and five", 105, [100, 5, 1]),
        ("I weigh 52.5 kg", 52.5, [52, 5, 525]),
        ("I weigh fifty two point five", 52.5, [52, 5]),
        ("It is Rs.1,50,000/-", 150000, [50000, 1, 150]),
        ("dedh lakh rupaye chahiye", 150000, [100000, 1.5]),
        ("साढ़े तीन हज़ार", 3500, [3000, 3]),
        ("I take B12 daily", "B12", [12, "B1"]),
        ("My order is ORD-4171", "ORD-4171", ["ORD-417", 417]),
        ("I am 25 and have 2 kids", 2, [252, 5]),
        ("It is (415) 555-0123", "4155550123", ["5550123"]),
        # Spoken digits
        ("nine eight four five zero one two three four five", "9845012345", ["984501234", 9, 45]),
        ("nine eight four five zero, one two three four five", "9845012345", ["98450"]),
        ("It is five six triple zero one", "560001", ["56001", "56000"]),
        ("नौ आठ चार पाँच शून्य एक दो तीन चार पाँच", "9845012345", ["984501234"]),
        ("number likh do 98450 12345", "9845012345", [2]),
        ("It is A B one two three four", "AB1234", ["AB123"]),
        # Dates and times
        ("I was born on 5 January 1999", "1999-01-05", ["1999-01-15", "1998-01-05", "1999-05-01"]),
        ("It is March twenty first, 2027", "2027-03-21", ["2027-03-20", "2027-03-01"]),
        ("It is 15/01/2027", "2027-01-15", ["2027-01-05", 15]),
        ("मेरी डिलीवरी पंद्रह मार्च को है", "2027-03-15", ["2027-04-15"]),
        ("On the 5th of May, sorry, the 6th of May", "2027-05-06", ["2027-05-05"]),
        ("Come at 5:30 pm", "17:30", ["05:30", "17:00", 30]),
        ("shaam saadhe paanch baje aana hai", "17:30", ["17:00"]),
        ("Born on 12 March 1990", "March 12, 1990", ["March 2, 1990"]),
        ("Born on 12 03 1990", "1990-03-12", ["1990-03-13", "1991-03-12"]),
        ("Born on 12 03 1990", "12031990", ["12031991"]),
        ("I want seats 2, 5, 7", [2, 5, 7], [[2, 5, 8], 25]),
        ("I want seats 2,5,7", [2, 5, 7], [[2, 5, 8]]),
        ("I want rooms 101, 102, 103, 104", [101, 104], [[101, 105]]),
        ("Send 1,25,000 to me", 125000, [25, 1]),
        ("My number is 987, 654, 3210", "9876543210", ["987"]),
        ("The code is 2, 5, 7", "257", ["258"]),
        # Names, in either script
        ("Sita Devi is my name.", "Sita Devi", ["Devi", "Sita"]),
        ("Myself Ravi", "Ravi", ["Raju"]),
        ("Call Devi for me.", "Devi", ["Sita"]),
        ("मेरा नाम सुनीता है", "Sunita", ["Sunil", "Anita", "Nita"]),
        ("Mera naam Raju hai", "राजू", ["राज", "Raj"]),
        ("मैं रामपुर से हूँ", "Rampur", ["राम", "Ram"]),
        ("আমার নাম সীতা", "Sita", ["Gita"]),
        ("I live in New Delhi", "New Delhi", ["Delhi", "New"]),
        ("Hi, I am Sita Devi.", "Sita Devi", ["Sita", "Sita Rani"]),
        ("It is S-I-T-A", "Sita", ["Gita"]),
        ("Write to a.sita@mail.com.", "a.sita@mail.com", ["sita@mail.com", "a.sita@mail.co"]),
        ("It is sita at mail dot com", "sita@mail.com", ["gita@mail.com"]),
        ("मैं दिल्ली से हूँ", "Delhi", ["Lucknow"]),
        ("என் பெயர் கவிதா", "Kavitha", ["Kavi"]),
        ("I am Williams", "Williams", ["William"]),
        ("My group is B+", "B+", ["B-"]),
        # Code-mixed
        ("My age is pachchis", 25, [20]),
        ("meri age twenty five hai", 25, [20, 5]),
        ("मेरी age ट्वेंटी फाइव है", 25, [20]),
        ("मेरा phone number 98450 12345 है", "9845012345", ["9845012346"]),
        # Denied
        ("I am not 25, I am 26", 26, [25]),
        ("I am 26, not 25", 26, [25]),
        ("My name isn't Sita, it's Gita", "Gita", ["Sita"]),
        ("I don't live in Pune. I live in Nashik.", "Nashik", ["Pune"]),
        ("25 nahi, 26 saal", 26, [25]),
        ("मेरा नाम सीता नहीं गीता है", "Gita", ["Sita", "सीता"]),
        ("Order 417 nahi aaya", 417, []),
        ("I did not get order 417", 417, []),
        ("No, I am 25", 25, []),
        ("I have no fever, only a cough", "cough", ["fever"]),
        # Corrected
        ("I am 25, sorry, 26", 26, [25]),
        ("I am 25 years old... no wait, twenty six", 26, [25]),
        ("I'm Sita, I mean Gita.", "Gita", ["Sita"]),
        ("I am 25|Your village?|Sorry, I am actually 26", 26, [25]),
        ("Sita|Is that Sita?|No, Gita.", "Gita", ["Sita"]),
        ("It's 9845012345|Thanks|Oops, my number is 9845012346", "9845012346", ["9845012345"]),
        ("मेरी उम्र 25 है|ठीक है|माफ़ कीजिए, 26 है", 26, [25]),
        ("I am 25, sorry 26, no, 25", 25, [26]),
        ("I'm Sita, sorry for the delay", "Sita", []),
        ("I am 25|Any children?|No, I have 2 goats", 25, []),
        ("I am 25|Phone?|Sorry, it is 9845012345", 25, []),
        ("I am 25|Noted|Please change my age to 26", 26, [25]),
        ("I am 25, house no 12", 25, []),
        ("I am 25 and my husband is actually 30", 25, []),
        # Said only by the agent
        ("Hello|Are you Asha, aged 30?|Kavita", "Kavita", ["Asha", 30]),
    ],
)
def test_only_what_the_user_gave_is_accepted(said, given, others):
    assert [verified(said, value=each) for each in [given, *others]] == [True] + [False] * len(
        others
    )


def test_other_expected_values_are_no_part_of_a_name_and_no_correction():
    assert verified("I am Sita Devi", name="Sita", family="Devi")
    assert verified("I am Sita Devi", first_name="Sita")
    assert verified("I am 25|How many weeks?|Sorry, 12", age=25, weeks=12)
    assert verified("Come next Monday", date="2027-01-04") is None


@pytest.mark.parametrize(
    ("said", "passes"),
    [
        ("मेरा phone number change करना है", True),
        ("appointment cancel करो", True),
        ("I am सीता", False),
        ("Mera naam सीता hai", False),
    ],
)
def test_a_draft_may_be_code_mixed(said, passes):
    (check,) = dimension_checks({"script": "devanagari"})
    assert score(check, input=said).passed == passes


def test_a_failed_conversation_gives_its_turn_as_a_case_or_is_named():
    said = [("user", "Hi"), ("assistant", "Hello"), ("user", "Refund"), ("assistant", "Sorry")]
    talks = wb.load_conversations([{"id": "t", "messages": [*map(list, said)]}])
    run = wb.evaluate(talks, None, [wb.checks.excludes("sorry")])
    assert [case.input for case in wb.turn_cases(run)] == ["Refund"]
    with pytest.warns(UserWarning, match="1 failed conversation, in which .* turn: t"):
        assert not wb.turn_cases(run.rescore([wb.checks.contains("thanks")]))
