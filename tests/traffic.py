"""Made-up traffic, in which the tests know what is true."""

import numpy as np
import pandas as pd

import workbench as wb


def traffic(days=20, a_day=200, good=0.9, seed=0, **fields):
    """`good` and each field is a value, or a function of the frame so far and a generator."""
    random = np.random.default_rng(seed)
    day = np.repeat(np.arange(days), a_day)
    hours = pd.to_timedelta(day * 24 + random.uniform(0, 24, len(day)), "h")
    log = pd.DataFrame({"day": day, "at": pd.Timestamp("2026-03-02", tz="UTC") + hours})
    for name, value in fields.items():
        log[name] = value(log, random) if callable(value) else value
    is_good = random.random(len(log)) < (good(log, random) if callable(good) else good)
    return log.assign(
        id=[f"t{n}" for n in log.index],
        input=[f"Question {n} on day {d}?" for n, d in enumerate(day)],
        output=np.where(is_good, "A good answer.", "A bad answer."),
    ).drop(columns="day")


def good(output):
    return "good" in output


def label_truly(task, rater="asha"):
    session = task.labelling(rater)
    while item := session.item:
        session.label(good(item.output.text))


def judged(log, evaluators=(good,), **design):
    sample = wb.sample(log, **({"judges": 1} | design))
    return sample, wb.evaluate(sample, None, list(evaluators), progress=False)
