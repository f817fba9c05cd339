"""A field's value is one group however it was typed, and is handed on as it was."""

import pytest
from traffic import good, judged, traffic

import workbench as wb

TYPED = ["GAYA", "Gaya", "Gaya ", "Gaya", "gaya.", "\u095b\u093f\u0932\u093e", "ज़िला", None]


def test_a_summary_has_one_row_for_a_value_under_its_commonest_spelling():
    cases = wb.load_cases([{"input": str(n), "district": each} for n, each in enumerate(TYPED)])
    assert len(cases.where(district="gaya")) == 5
    run = wb.evaluate(cases[:7], lambda district: district, [good])
    assert run.outputs["output"].tolist() == run.outputs["district"].tolist() == TYPED[:7]
    summary = wb.evaluate(cases, lambda input: "good", [good]).summary(by="district")
    assert (summary["district"][0], summary["n"].tolist()) == ("Gaya", [5, 2, 1])


def test_hindi_spellings_of_a_value_are_one_group():
    typed = ["हिंदी", "हिन्दी।", "हिंदी", "गाज़ीपुर", "गाजीपुर", "अन्य"]
    cases = wb.load_cases([{"input": str(n), "भाषा": each} for n, each in enumerate(typed)])
    assert len(cases.where(भाषा="हिन्दी")) == 3
    summary = wb.evaluate(cases, lambda input: "good", [good]).summary(by="भाषा")
    assert summary.set_index("भाषा")["n"].to_dict() == {"हिंदी": 3, "गाज़ीपुर": 2, "अन्य": 1}


def test_ids_are_never_joined():
    cases = wb.load_cases([{"id": "a", "input": "Hi"}, {"id": "A", "input": "Hi"}])
    assert len(cases.where(id="a")) == 1
    assert len(wb.evaluate(cases, lambda input: "good", [good]).summary(by="case_id")) == 2


def test_a_sample_is_the_same_however_a_field_was_typed():
    clean = traffic(days=3, district=lambda log, random: random.choice(["Gaya", "ara"], len(log)))
    untidy = clean.assign(
        district=[d if n % 3 else d.upper() for n, d in clean["district"].items()]
    )
    first, second = (wb.sample(log, by="district") for log in (clean, untidy))
    assert first.strata.equals(second.strata)
    assert [case.id for case in first] == [case.id for case in second]
    assert {case.fields["district"] for case in second} == {"Gaya", "GAYA", "ara", "ARA"}


def test_a_new_spelling_is_no_new_version():
    log = traffic(days=20, good=lambda log, _: 0.9 - 0.4 * (log["day"] >= 10))
    before, after = log[:2000].assign(version="v1"), log[2000:].assign(version="V1")
    (evidence,) = wb.drift([judged(before)[1], judged(after)[1]]).alarms["evidence"]
    assert "no field accounts for it" in evidence


@pytest.mark.parametrize(
    ("agent", "evaluator"),
    [
        (lambda home_town: home_town, good),
        (lambda input, home_town="": home_town, good),
        (lambda input: input, lambda output, home_town="": home_town in output),
    ],
)
def test_a_parameter_is_not_left_without_its_column_for_the_letter_case(agent, evaluator):
    with pytest.raises(wb.InputError, match=r'asks for "home_town", which no case has.*Home Town'):
        wb.evaluate([{"input": "Hi", "Home Town": "Gaya"}], agent, {"check": evaluator})


def test_the_panel_and_deleting_choose_what_a_summary_groups():
    @wb.trace
    def answer(question, ward):
        return "good"

    for n, ward in enumerate(["Gaya", "GAYA", "Gaya", 7, "7"]):
        answer(f"q{n}", ward=ward)
    run = wb.evaluate(wb.sample(wb.load_traces(), judges=1.0), None, [good])
    assert sorted(run.summary(by="ward")["n"]) == [2, 3]
    for value, count in ("gaya", 3), (7.0, 2):
        assert len(wb.widgets.results(run, field="ward", value=value).outputs) == count
        assert wb.delete_traces(ward=value) == count
