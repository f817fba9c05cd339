"""A model's identity, and a server that answers one name with another model."""

import pytest
from helpers import echo, questions, verdict
from langchain_openai import AzureChatOpenAI, ChatOpenAI

import workbench as wb
from workbench.records import digest

URL = "http://127.0.0.1:9/v1"
KEY, NEW_KEY = "key-0123456789abcdefghij", "key-abcdefghij0123456789"


def version(model):
    return wb.Judge("polite", "It is polite.", model=model).version


def ours(**settings):
    return version(wb.model("m", **{"base_url": URL} | settings))


def theirs(**settings):
    return version(ChatOpenAI(model="m", **{"base_url": URL, "api_key": KEY} | settings))


@pytest.mark.parametrize("made", [ours, theirs])
@pytest.mark.parametrize(
    "routed",
    [
        lambda to: {"default_headers": {"azureml-model-deployment": to}},
        lambda to: {"default_headers": {"x-routing-key": to}},
        lambda to: {"default_query": {"deployment": to}},
        lambda to: {"base_url": f"{URL}?deployment={to}"},
        lambda to: {"extra_body": {"provider": {"order": [to]}}},
    ],
)
def test_whatever_routes_a_call_is_in_the_version(made, routed):
    assert made(**routed("a")) == made(**routed("a")) != made(**routed("b"))


def test_an_azure_deployment_is_in_the_version():
    settings = {"azure_endpoint": URL, "api_key": KEY, "api_version": "1"}
    assert len({version(AzureChatOpenAI(azure_deployment=to, **settings)) for to in "ab"}) == 2


@pytest.mark.parametrize("made", [ours, theirs])
@pytest.mark.parametrize(
    "keyed",
    [
        lambda key: {"api_key": key},
        lambda key: {"default_headers": {"api-key": key, "x-route": "a"}},
        lambda key: {"default_query": {"key": key}},
        lambda key: {"extra_body": {"api_key": key}},
    ],
)
def test_a_new_key_is_no_new_version(made, keyed):
    assert made(**keyed(KEY)) == made(**keyed(NEW_KEY))


def test_a_plain_models_identity_is_the_one_in_stored_runs():
    headers = {"Authorization": f"Bearer {KEY}", "X-Title": "Ours"}
    model = wb.model("m", base_url=f"{URL}?api-version=1", temperature=0, headers=headers)
    assert model.backend.identity == digest(URL, "api-version=1", "m", {"temperature": 0})


@pytest.fixture
def scored(server):
    """Scores cases with the one judge, whose model passes all unless it is "strict"."""
    server.script = lambda body: verdict("fail" if server.settings.reports == "strict" else "pass")
    judge = wb.Judge("polite", "It is polite.", model=wb.model("judge", base_url=server.url))

    def scored(reports, n=5):
        server.settings.reports = reports
        before = server.stats.requests
        run = wb.evaluate(questions(n), echo, [judge])
        return run, server.stats.requests - before

    scored.judge = judge
    return scored


@pytest.mark.parametrize(("first", "checks"), [("judge", 0), ("lenient", 1)])
def test_cached_verdicts_do_not_outlive_their_model(scored, first, checks):
    runs, calls = zip(*map(scored, [first, first, "strict", "strict"]), strict=True)
    assert [run.scores["passed"].sum() for run in runs] == [5, 5, 0, 0]
    assert calls == (5, checks, 5, 1)


def test_the_call_that_checks_the_model_is_no_second_chance(server, scored):
    scored("lenient", n=1)
    server.script = lambda body: verdict("fail")
    assert scored("lenient", n=1)[0].scores["passed"].all()


def test_runs_that_different_models_judged_are_not_compared(scored):
    scored("lenient")
    (cached, _), (strict, _) = scored("lenient"), scored("strict")
    with pytest.raises(wb.InputError, match="judge was lenient, and is strict"):
        wb.compare(cached, strict)
    assert "behind" not in str(wb.compare(cached.rescore([scored.judge]), strict))


def test_a_change_of_the_agents_model_is_shown(server, model):
    def swap(body):
        server.settings.reports = "small" if server.stats.requests > 6 else "large"

    def fine(output):
        return True

    server.script = swap
    agent = wb.chat_agent(model)
    large, mixed, small = (wb.evaluate(questions(4), agent, [fine], concurrency=1) for _ in "abc")
    assert "answered by large and small" in str(mixed)
    assert "answered by" not in str(large)
    assert "mock was large, and is small" in str(wb.compare(large, small))
