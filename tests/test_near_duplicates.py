import random

import pytest

import workbench as wb

LONG = "I would like to register for the programme, and I live in Rampur near the market."


def saved(**args):
    return {"expected_tool_calls": [{"name": "save", "args": args}]}


def match(first, second, **options):
    cases = [
        {"id": name} | (case if isinstance(case, dict) else {"input": case})
        for name, case in (("a", first), ("b", second))
    ]
    return len(wb.near_duplicates(cases, **options)) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (LONG, LONG.upper().replace(",", "  ")),
        (LONG, LONG.replace("register", "regsiter")),
        (LONG, "Actually, " + LONG),
        ("Yes.", "Um, yes please!"),
        ("मेरी उम्र २५ साल है।", "मेरी उम्र 25 साल है"),
        (
            {"input": LONG, **saved(village="Rampur")},
            {"input": LONG.replace("like", "love"), **saved(village="Rampur")},
        ),
    ],
)
def test_near_copies_are_found(first, second):
    assert match(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (LONG, LONG.replace("Rampur", "Sitapur")),
        (LONG, LONG.replace("Rampur", "Raipur")),
        (LONG, LONG.replace("market", "temple")),
        (LONG, LONG.replace("would", "would not")),
        (f"{LONG} I am 24.", f"{LONG} I am 25."),
        (f"{LONG} I am thirteen.", f"{LONG} I am thirty."),
        ("What is 12 + 7?", "What is 12 * 7?"),
        ("Set it to -5 degrees.", "Set it to 5 degrees."),
        ("👍", "👎"),
        (f"{LONG} 👍", f"{LONG} 👎"),
        ("How do I sort a list in C++?", "How do I sort a list in C#?"),
        ("मुझे यह दवा आज शाम को चाहिए", "मुझे यह दवा आज शाम को ना चाहिए"),
        ("How do I hire a nurse?", "How do I fire a nurse?"),
        ("मेरा बेटा बीमार है, उसे बुखार है", "मेरा बेटी बीमार है, उसे बुखार है"),
        ("எனக்கு இந்த மருந்து வேண்டும்", "எனக்கு இந்த மருந்து வேண்டாம்"),
        tuple({"input": f"मैं {v} गाँव में रहती हूँ", "criteria": "Helps."} for v in ("रामपुर", "रायपुर")),
        tuple({"input": f"{LONG} At 10 {half}.", "criteria": "Helps."} for half in ("am", "pm")),
        tuple(
            {"history": [{"role": "user", "content": [{"type": "image_url", "image_url": url}]}]}
            for url in ("data:,a", "data:,b")
        ),
        tuple({"input": f"{LONG} उम्र {age} है।", "criteria": "Goes on."} for age in ("बीस", "तीस")),
        (f"{LONG} I go from home to work.", f"{LONG} I go from work to home."),
        (
            {"input": "I am Sita.", **saved(name="Sita")},
            {"input": "I am Sitha.", **saved(name="Sitha")},
        ),
        (
            {"input": f"{LONG} I am sita.", "criteria": "Greets Sita."},
            {"input": f"{LONG} I am gita.", "criteria": "Greets Gita."},
        ),
        (
            {"history": [["assistant", LONG], ["user", "Monday"]]},
            {"history": [["assistant", LONG], ["user", "Friday"]]},
        ),
        (
            {"history": [["assistant", "Are you pregnant?"], ["user", "Yes"]]},
            {"history": [["assistant", "Is this your phone?"], ["user", "Yes"]]},
        ),
        ({"topic": "one"}, {"topic": "another"}),
    ],
)
def test_cases_that_differ_in_the_value_under_test_are_kept_apart(first, second):
    assert not match(first, second)


def test_a_field_can_be_under_test():
    cases = {"input": LONG, "tier": "gold"}, {"input": LONG, "tier": "free"}
    assert match(*cases)
    assert not match(*cases, by="tier")
    with pytest.raises(wb.InputError, match='Did you mean "tier"'):
        match(*cases, by="teir")


def test_copies_of_another_set_are_found_among_many_of_one_template():
    draw = random.Random(0)
    names = ["".join(draw.choices("abdeiklmnorstu", k=9)).title() for _ in range(1000)]
    known = [{"id": name, "input": LONG.replace("Rampur", name)} for name in names]
    copies = [{"input": case["input"].replace("market", "markte")} for case in known[::10]]
    assert wb.near_duplicates(known).empty
    found = wb.near_duplicates(copies, against=known)
    assert len(found) >= 95
    assert all(row.duplicate_of in row.input for row in found.itertuples())


def test_the_example_cases_of_one_task_are_all_different():
    assert wb.near_duplicates(wb.example().where(task="extract")).empty
