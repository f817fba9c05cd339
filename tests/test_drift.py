import re
import zlib

import numpy as np
import pytest
from aiohttp import web
from helpers import stored_bytes, verdict
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from mock_openai import serving
from traffic import good, judged, label_truly, traffic

import workbench as wb
from workbench.stats.changes import changes, threshold


def after(day, before, later):
    return lambda log, _: np.where(log["day"] < day, before, later)


def found(drift, measure="rate"):
    alarms = drift.alarms[drift.alarms["measure"] == measure]
    return [(alarm.since.day - 2, alarm.cause) for alarm in alarms.itertuples()]


@pytest.fixture
def judge(server, model):
    """It is right, but from the day `server.harsh_from` it fails a quarter of the good replies."""

    def answer(request):
        asked = request["messages"][-1]["content"]
        harsh = int(re.search(r"on day (\d+)", asked)[1]) >= server.harsh_from
        slips = harsh and zlib.crc32(asked.encode()) % 4 == 0
        return verdict("pass" if "good answer" in asked and not slips else "fail")

    server.script, server.harsh_from = answer, 99
    return wb.Judge("helpful", "It helps.", model=model)


def test_a_stable_year_raises_under_one_false_alarm_and_a_drop_is_caught_in_two_days():
    random, z, n = np.random.default_rng(0), threshold(0.5, 365), np.full(365, 200)
    assert sum(len(changes(random.binomial(n, 0.9) / n, n, z, 0.02)) for _ in range(40)) < 20
    for _ in range(100):
        rate = random.binomial(200, [0.9] * 28 + [0.75] * 2) / 200
        assert changes(rate, n[:30], z, 0.02)[-1].raised >= 28


def test_stable_traffic_gives_a_table_and_no_alarm():
    drift = wb.drift(judged(traffic(14, seed=1))[1])
    assert drift.alarms.empty
    assert drift.table["n"].tolist() == [200] * 14
    assert repr(drift).startswith("No alarm in 14 days, 2 Mar to 15 Mar 2026")
    assert wb.drift(drift.runs, "week").table["n"].tolist() == [1400, 1400]


@pytest.mark.slow
def test_a_worse_agent_needs_people_to_be_told_from_the_judge(judge):
    sample, run = judged(traffic(10, good=after(6, 0.9, 0.7)), [judge])
    assert found(wb.drift(run)) == [(6, "unclear")]
    assert "Without people's labels" in wb.drift(run).notes[0]
    label_truly(sample.task(run, ["asha"]))
    assert found(wb.drift(run)) == [(6, "agent")]
    assert found(wb.drift(run), "agreement") == []


@pytest.mark.slow
def test_a_judge_that_drifts_is_not_taken_for_the_agent(judge, server):
    server.harsh_from = 6
    sample, run = judged(traffic(10), [judge])
    label_truly(sample.task(run, ["asha"]))
    drift = wb.drift(run)
    assert found(drift) == found(drift, "agreement") == [(6, "judge")]
    assert drift.table["agreement"][:6].tolist() == [1] * 6
    last = drift.table.iloc[-1]
    assert last["tnr"] == pytest.approx(1)
    assert last["kappa"] < last["tpr"] < last["agreement"] < 1
    assert len(wb.plots.drift(drift).layout.shapes) == 2


@pytest.mark.parametrize(("field", "cause"), [("language", "traffic"), ("prompt_version", "agent")])
def test_a_change_in_the_mix_is_put_down_to_its_field(field, cause):
    def mix(log, random):
        return np.where(random.random(len(log)) < np.where(log["day"] < 6, 0.05, 0.5), "new", "old")

    log = traffic(10, good=lambda log, _: np.where(log[field] == "new", 0.5, 0.95), **{field: mix})
    drift = wb.drift(judged(log)[1])
    assert found(drift) == [(6, cause)]
    assert f'{field} "new" went from' in drift.sentences[0]


def test_users_feedback_and_dates_are_not_taken_for_traffic():
    log = traffic(10, good=after(6, 0.9, 0.7))
    log = log.assign(batch=log["at"].dt.day)
    for name in ("thumbs", "transferred", "disposition", "hangup_cause", "fallback"):
        log[name] = log["output"].map(good)
    assert found(wb.drift(judged(log)[1])) == [(6, "agent")]


def test_an_outage_and_the_recovery_are_the_agents(judge):
    log = traffic(8, 100)
    log.loc[400:460, ["output", "error"]] = None, "TimeoutError"
    drift = wb.drift(judged(log, [judge])[1])
    assert found(drift) == [(4, "agent"), (5, "agent")]
    assert "Its errors went from 0% to 61%" in drift.sentences[0]


def test_nightly_runs_overlap_and_an_edited_evaluator_is_named():
    log = traffic(9)
    for first, check in (0, good), (3, good), (7, lambda output, input: "1" in input):
        part = log[first * 200 : first * 200 + 1000]
        wb.evaluate(wb.sample(part, 1), None, {"good": check}, name="nightly")
    drift = wb.drift("nightly")
    assert drift.table["n"].tolist() == [200] * 9
    assert found(drift)[0] == (7, "judge")


def bengali(log, _):
    return np.where(log.index % 5 == 0, "bn", "hi")


def test_overlapping_runs_may_be_sampled_differently_or_hold_part_of_the_traffic():
    log = traffic(10, 500, lambda log, _: log["language"] == "hi", language=bengali)
    dense = judged(log, judges=0.1, by="language", at_least=60)[1]
    sparse = judged(log[3000:], judges=0.1, by="language")[1]
    evening = judged(log[log["at"] > "2026-03-09 18:00Z"], judges=0.1, by="language", at_least=60)
    hindi, rest = (judged(part, judges=0.2)[1] for _, part in log.groupby("language"))
    for runs in [dense, sparse], [dense, evening[1]], [hindi, rest], [dense, hindi]:
        drift = wb.drift(runs)
        assert drift.table["rate"].tolist() == pytest.approx([0.8] * 10, abs=0.03)
        assert drift.alarms.empty


DESIGNS = st.fixed_dictionaries(
    {
        "judges": st.sampled_from([0.05, 0.1, 0.4]),
        "by": st.just("language"),
        "at_least": st.sampled_from([0, 5, 40]),
        "seed": st.integers(0, 3),
    }
)


@settings(max_examples=5, phases=[Phase.generate])
@given(
    first=DESIGNS,
    others=st.lists(
        st.tuples(DESIGNS, st.sampled_from(["", "bn", "hi"]), st.integers(0, 60)),
        min_size=1,
        max_size=3,
    ),
)
def test_no_mix_of_samples_tilts_the_rate(first, others):
    """The outcome follows the language, so right weights give the right rate with little noise."""
    log = traffic(3, 400, lambda log, _: log["language"] == "hi", language=bengali)
    runs = [judged(log, **first)[1]]
    for design, without, hours in others:
        later = log["at"] >= log["at"].min() + np.timedelta64(hours, "h")
        runs.append(judged(log[later & (log["language"] != without)], **design)[1])
    assert wb.drift(runs, "week").table["rate"][0] == pytest.approx(0.8, abs=0.02)


def test_samples_of_different_logs_add_up():
    log = traffic(4, 600, lambda log, _: log.index % 3 > 0)
    first, second = (part for _, part in log.groupby(log.index % 3 > 0))
    for seed, share in (0, 0.02), (1, 0.3):
        runs = [judged(first, judges=0.3)[1], judged(second, judges=share, seed=seed)[1]]
        assert wb.drift(runs).table["rate"].tolist() == pytest.approx([2 / 3] * 4, abs=0.02)
    flagged = judged(first)[1]
    table = wb.drift([judged(log, judges=0.5, seed=1)[1], flagged], "week").table
    assert table["rate"][0] == pytest.approx(2 / 3, abs=0.02)


def breaking(broken):
    """An evaluator that raises where `broken(day, number, is_good)`."""

    def good(input, output):
        number, day = map(int, re.findall(r"\d+", input))
        return 1 / 0 if broken(day, number, "good" in output) else "good" in output

    return [good]


@pytest.mark.parametrize("lost", [True, False])
def test_an_evaluators_outage_invents_no_change(lost):
    log = traffic(10, good=0.7)
    run = judged(log, breaking(lambda day, n, good: day >= 6 and good == lost and n % 4))[1]
    drift = wb.drift(run)
    assert found(drift) == []
    truth = log["output"].map(good).groupby(log.index // 200).mean()
    assert truth.between(drift.table["low"], drift.table["high"]).all()
    assert drift.table["unscored"].sum() + drift.table["n"].sum() == 2000


def test_an_evaluators_outage_hides_no_fall():
    log = traffic(12, good=after(8, 0.9, 0.6))
    drift = wb.drift(judged(log, breaking(lambda day, n, good: day >= 8 and not good))[1])
    assert found(drift, "known") == [(8, "unclear")]
    assert "may or may not have fallen" in drift.sentences[0]
    assert len(wb.plots.drift(drift).layout.shapes) == 1

    drift = wb.drift(judged(log, breaking(lambda day, n, good: day in (3, 4, 5)))[1])
    assert (found(drift, "known"), found(drift)) == ([(3, "unclear")], [(8, "agent")])
    assert drift.lasting["measure"].tolist() == ["rate"]


def test_a_verdict_is_not_lost_to_a_later_error_and_people_fill_in_for_one():
    log = traffic(2, 30)
    sample, broken = judged(log, breaking(lambda day, n, good: not good), people=1)
    assert wb.drift(broken).table["rate"].tolist() == [1, 1]
    whole = wb.drift(judged(log)[1])
    again = judged(log, breaking(lambda *_: True))[1]
    assert wb.drift([*whole.runs, again]).table.equals(whole.table)
    label_truly(sample.task(broken, ["asha"], "good"))
    assert wb.drift(broken).table["rate"].tolist() == whole.table["rate"].tolist()


def test_the_turns_of_a_conversation_are_one_piece_of_evidence():
    def by_conversation(log, random):
        return (random.random(len(log)) < 0.8)[log.index // 20]

    log = traffic(6, good=by_conversation, conversation_id=lambda log, _: log.index // 20)
    for runs in [judged(log)[1]], [judged(log, judges=0.3, seed=n)[1] for n in (0, 1)]:
        drift = wb.drift(runs)
        assert drift.alarms.empty
        assert (drift.table["high"] - drift.table["low"]).min() > 0.25


def test_a_fall_in_one_language_names_it_and_a_fall_in_all_names_none():
    def chance(log, _):
        return np.where((log["language"] == "bn") & (log["day"] >= 6), 0.3, 0.95)

    (said,) = wb.drift(judged(traffic(10, good=chance, language=bengali))[1]).sentences
    assert re.search(r'agent changed.* Where language is "bn" it went from 9.% to [23].%', said)
    everywhere = traffic(10, good=after(6, 0.95, 0.7), language=bengali)
    assert "no field accounts" in wb.drift(judged(everywhere)[1]).sentences[0]


def test_a_later_edit_is_not_blamed_for_an_earlier_fall():
    log = traffic(12, good=after(5, 0.9, 0.7))
    first = judged(log[:1800])[1]
    second = wb.evaluate(wb.sample(log[1800:], 1), None, {"good": lambda output: good(output)})
    assert found(wb.drift([first, second])) == [(5, "agent")]


def test_days_follow_the_time_zone():
    log = [{"at": "2026-03-01T20:00:00Z", "input": "Hi", "output": "good"}]
    run = judged(wb.load_traces(log, timezone="Asia/Kolkata"))[1]
    assert wb.drift(run).table["period"][0].day == 2


@pytest.fixture
def slack():
    """A loopback webhook, which answers with `statuses` and then with 200."""

    async def receive(request):
        receive.posts.append(await request.json())
        status = receive.statuses.pop(0) if receive.statuses else 200
        return web.Response(status=status, text=f"about {request.path}")

    receive.posts, receive.statuses = [], []
    application = web.Application()
    application.router.add_post("/{path:.*}", receive)
    with serving(application) as address:
        receive.url = f"{address}/services/T000/B000/secretSECRETsecret000000"
        yield receive


def test_slack_gets_no_conversation_unless_asked(slack, workspace):
    log = traffic(8, good=after(6, 0.9, 0.6))
    drift = wb.drift(judged(log.assign(input="<!channel> " + log["input"]))[1])
    slack.statuses = [503]
    drift.post(slack.url, title="Helpline")
    drift.post(slack.url, examples=2)
    _, plain, quoting = (post["text"] for post in slack.posts)
    assert plain.startswith("Helpline: good: the pass rate fell from 91% to 60% on 8 Mar")
    assert not re.search("Question|answer", plain)
    assert quoting.count('"&lt;!channel&gt; Question') == 2
    assert b"secretSECRET" not in stored_bytes(workspace)


def test_no_error_shows_the_webhook(slack):
    drift = wb.drift(judged(traffic(1, 10))[1])
    slack.statuses = [404]
    for url in slack.url, slack.url.removeprefix("http://").replace("secret000", "other"), None:
        with pytest.raises(wb.WorkbenchError, match="webhook") as caught:
            drift.post(url)
        assert "SECRET" not in str(caught.value)
    assert len(slack.posts) == 1
