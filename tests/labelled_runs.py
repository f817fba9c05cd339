"""Small runs for the labelling tests, with a judge whose verdicts are known."""

import json

import workbench as wb
from workbench.analysis.labels import for_estimates, labels_on, latest

POLITE = wb.Question("polite", "The reply is polite.")
CLEAR = wb.Question("clear", "How clear is it?", scale={1: "muddled", 2: "passable", 3: "plain"})
JUDGES_REASON = "the-judge-said-so"


def recorded(n, evaluators=(POLITE,), **fields):
    cases = [
        {"id": str(i), "input": f"प्रश्न {i}", "output": f"उत्तर {i}", **fields} for i in range(n)
    ]
    return wb.evaluate(cases, None, list(evaluators), name="first", progress=False)


def judge_that(passes, server, model, prompt="The reply is polite."):
    """`passes` is given the number of the case."""

    def reply(request):
        number = int(request["messages"][-1]["content"].split("उत्तर ")[1].split()[0])
        verdict = "pass" if passes(number) else "fail"
        return json.dumps({"reason": JUDGES_REASON, "verdict": verdict})

    server.script = reply
    return wb.Judge("polite", prompt, model=model)


def label_some(session, n, answer=True):
    """Returns the items that were labelled."""
    items = []
    while len(items) < n and session.item:
        items.append(session.item.id)
        session.label(answer)
    return items


def history(run):
    return labels_on(run.reader)[0]


def tuning(run):
    return {(each.item, each.evaluator, each.rater): each.label for each in latest(history(run))}


def sample(run):
    drawn = for_estimates(run.reader, history(run))
    return {(each.item, each.evaluator, each.rater): each.label for each in drawn}
