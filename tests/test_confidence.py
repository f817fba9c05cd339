"""A hosted judge's chance of a pass, and the cut that aligning fits to it."""

import json
import re
from math import log

import pandas as pd
import pytest
from aiohttp import web
from mock_openai import completion

import workbench as wb


def answer(verdict, chances, reason='It says "verdict": "fail".'):
    """A completion with log-probabilities, laid out as in OpenAI's reference."""
    text = json.dumps({"reason": reason, "verdict": verdict})
    start = len(text) - len(json.dumps(verdict).lstrip('"')) - 1
    opening = next(token for token in chances if text[start:].startswith(token))
    pieces = [text[:start], opening, text[start + len(opening) :]]
    tokens = [{"token": piece, "logprob": 0.0, "top_logprobs": []} for piece in pieces]
    top = [{"token": token, "logprob": log(chance)} for token, chance in chances.items()]
    tokens[1] |= {"logprob": log(chances[opening]), "top_logprobs": top}
    body = completion(1, "mock", text, None, 10)
    body["choices"][0]["logprobs"] = {"content": tokens}
    return web.json_response(body)


def chance_in_the_reply(request):
    chance = float(re.search(r"<reply>\n([\d.]+)", request["messages"][-1]["content"])[1])
    assert request["logprobs"]
    return answer("pass" if chance > 0.5 else "fail", {"pass": chance, "fail": 1 - chance})


def judged(judge, *outputs):
    cases = [{"input": f"Question {n}", "output": str(each)} for n, each in enumerate(outputs)]
    return wb.evaluate(cases, None, judge, progress=False)


@pytest.mark.parametrize(
    ("verdict", "chances", "settings", "confidence"),
    [
        ("pass", {"pass": 0.6, "Pass": 0.2, "fail": 0.2}, {}, 0.8),
        ("fail", {"f": 0.9}, {}, 0.1),
        ("fail", {"pass": 0.7, "fail": 0.3}, {}, 0.7),
        (
            3,
            {"3": 0.5, "2": 0.3, "1": 0.2},
            {"scale": dict.fromkeys([1, 2, 3], ""), "pass_at": 2},
            0.8,
        ),
        ("warm", {"warm": 0.6, "rude": 0.4}, {"choices": ["warm", "rude"], "passing": "warm"}, 0.6),
    ],
)
def test_a_verdict_carries_its_chance_of_a_pass(
    server, model, verdict, chances, settings, confidence
):
    server.script = lambda request: answer(verdict, chances)
    judge = wb.Judge("kind", "It is kind.", model=model, **settings)
    for _ in range(2):  # The second is from the workspace.
        [score] = judged(judge, "Hello").scores.itertuples()
        assert score.confidence == pytest.approx(confidence)
        assert score.passed == (verdict != "fail")
    assert server.stats.requests == 1


def test_a_token_that_opens_two_verdicts_gives_no_confidence(server, model):
    server.script = lambda request: answer("good", {"go": 0.9, "bad": 0.1})
    judge = wb.Judge("a", "How is it?", model=model, choices=["good", "gone"], passing="good")
    score = judge.invoke({"output": "Hello"})
    assert (score.passed, score.confidence) == (True, None)


def test_a_langchain_model_gives_its_log_probabilities(server):
    chat = pytest.importorskip("langchain_openai").ChatOpenAI
    server.script = chance_in_the_reply
    judge = wb.Judge("a", "It is good.", model=chat(model="mock", base_url=server.url, api_key="k"))
    assert judged(judge, 0.7).scores.confidence[0] == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, {"message": "Logprobs is not enabled for models/mock", "status": "INVALID_ARGUMENT"}),
        (400, {"message": "Unsupported parameter: 'logprobs'", "code": "unsupported_parameter"}),
        (403, {"message": "You are not allowed to request logprobs from this model"}),
        (422, {"message": "Extra inputs are not permitted"}),
    ],
)
def test_a_server_that_refuses_log_probabilities_is_asked_once(server, model, status, error):
    server.script = lambda r: "logprobs" in r and web.json_response({"error": error}, status=status)
    judge = wb.Judge("a", "It is good.", model=model)
    assert [judged(judge, n).scores.status[0] for n in range(5)] == ["ok"] * 5
    assert sum("logprobs" in body for _, body in server.received) == 1
    assert "response_format" in server.received[-1][1]


def test_log_probabilities_can_be_turned_off_and_agents_never_ask(server, model):
    judged(wb.Judge("a", "Good.", model=wb.model("mock", base_url=server.url, logprobs=False)), 1)
    model.invoke("Hello")
    assert not any("logprobs" in body for _, body in server.received)


def test_the_doubtful_queue_opens_with_the_least_sure_verdicts(server, model):
    server.script = chance_in_the_reply
    run = judged(wb.Judge("a", "It is good.", model=model), 0.99, 0.45, 0.02, 0.7, 0.52)
    order = [*wb.labelling(run, "asha", queue="doubtful").queue.rows]
    assert order == run.outputs["item"][[4, 1, 3, 2, 0]].tolist()


@pytest.fixture
def lenient(server, model):
    """A judge that passes everything, but is surer of what people pass."""
    server.script = lambda request: (
        chance_in_the_reply(request) if request.get("logprobs") else '{"guidelines": []}'
    )
    chances = [round(base + n / 1000, 3) for n in range(30) for base in (0.6, 0.95)]
    judge = wb.Judge("a", "It is good.", model=model)
    run = judged(judge, *chances)
    labels = run.outputs[["case_id"]].assign(label=[each > 0.9 for each in chances])
    wb.add_labels(labels.rename(columns={"case_id": "id"}), run, rater="asha")
    return judge, run


def test_a_fitted_cut_is_a_version_that_travels_in_a_file(lenient, model, tmp_path):
    judge, run = lenient
    found = wb.align(judge, run, candidates=1, progress=False)
    assert found.recommended
    assert (found.judge.fit.kind, found.judge.prompt) == ("cut", judge.prompt)
    assert found.judge.version != judge.version
    assert found.sealed.after.kappa.value == 1

    saved = found.judge.save(tmp_path / "a.yaml")
    for loaded in wb.load_judge(saved, model=model), wb.load_judge("a", model=model):
        assert loaded.version == found.judge.version
        score = loaded.invoke({"output": "0.62"})
        assert score.passed is False
        assert score.confidence < 0.5
        assert "overrules" in score.reason

    lab = wb.Lab(judge, run, progress=False)
    assert lab.use(2).version == found.judge.version
    assert wb.Lab(found.judge, run, progress=False).use(1).version == judge.version


def test_a_fit_holds_only_for_its_own_prompt_and_model(lenient, server, model, tmp_path):
    fitted = wb.align(*lenient, candidates=1, progress=False).judge
    assert fitted.edit(name="b").fit == fitted.fit
    assert fitted.edit("It is fine.").fit is None
    with pytest.warns(UserWarning, match="made for another prompt or model"):
        assert wb.load_judge("a", model=wb.model("other", base_url=server.url)).fit is None

    path = fitted.save(tmp_path / "a.json")
    path.write_text(path.read_text().replace('"bias"', '"bais"'))
    with pytest.raises(wb.InputError, match="fit is damaged"):
        wb.load_judge(path, model=model)

    server.script = None
    assert fitted.invoke({"output": "new"}).status == "error"


@pytest.mark.slow
def test_the_sealed_labels_have_no_part_in_a_fit(lenient):
    judge, run = lenient
    first = wb.align(judge, run, candidates=1, progress=False).candidate
    sealed = wb.Lab(judge, run).sealed
    flipped = [{"id": row.item.case.id, "label": not row.human} for row in sealed]
    wb.add_labels(pd.DataFrame(flipped), run, rater="asha")
    second = wb.align(judge, run, candidates=1, progress=False)
    assert second.candidate.fit == first.fit
    assert not second.recommended
