"""A grid of prompts by models, and many agents against one baseline."""

import pytest
from known_digits import RIGHT, cases, reply

import workbench as wb

PROMPTS = {"old": "Know 5", "good": "Know 8", "best": "Know 10", "bad": "Know 1"}


@pytest.fixture(autouse=True)
def scripted(server):
    server.script = reply


@pytest.mark.slow
def test_every_prompt_runs_on_every_model_and_the_winner_loads(server, model):
    other = wb.model("other", base_url=server.url)
    found = wb.grid(cases(50), PROMPTS, [model, other], RIGHT)
    assert len(server.received) == 400
    verdicts = found.table.set_index("agent")["verdict"]
    assert verdicts[["old / other", "good / mock", "bad / other"]].tolist() == [
        *("unclear", "better", "worse")
    ]
    assert wb.load_agent(found.run, found.winner).system == "Know 10"
    assert "corrected for their number" in found._repr_html_()


def test_a_verdict_allows_for_the_number_of_agents():
    def knowing(most):
        return lambda input: "yes" if int(input.split()[1]) < most else "no"

    agents = {"base": knowing(10), "lucky": knowing(17)}
    run = wb.evaluate(cases(40), agents | {name: knowing(10) for name in "abcd"}, RIGHT)
    (alone,) = wb.compare(run["base"], run["lucky"]).table.itertuples()
    (among,) = wb.compare_all(run)["lucky"].table.itertuples()
    assert (alone.verdict, among.verdict) == ("better", "unclear")
    assert among.p == pytest.approx(5 * alone.p) and among.low <= 0 < among.high


@pytest.mark.slow
@pytest.mark.parametrize("baseline", [None, "good / mock", "earlier"])
def test_a_grid_stops_when_it_is_clear(server, model, baseline):
    wb.evaluate(cases(400), wb.chat_agent(model, "Know 5"), RIGHT, name="earlier")
    server.received.clear()
    found = wb.grid(cases(400), PROMPTS, model, RIGHT, until="clear", baseline=baseline)
    assert found.winner == "best / mock" and len(server.received) < 1200
    if baseline == "earlier":
        assert found["bad / mock"].table["verdict"].tolist() == ["worse"]
    else:
        assert "bad / mock was dropped once best / mock" in repr(found)


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"prompts": []}, "no prompts"),
        ({"prompts": "Know 1"}, "two prompts"),
        ({"evaluators": []}, "needs an evaluator"),
        ({"baseline": "god / mock"}, "good / mock"),
        ({"lower_is_better": "cost"}, 'No evaluator scores "cost"'),
    ],
)
def test_bad_input_is_refused_before_any_call(server, model, changed, said):
    given = {"cases": cases(5), "prompts": PROMPTS, "models": model, "evaluators": RIGHT}
    with pytest.raises(wb.InputError, match=said):
        wb.grid(**given | changed)
    assert not server.received
