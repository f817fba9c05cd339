"""The cost of tracing, a million traces loaded and sampled, and how well drift is found.

python benchmarks/monitoring.py [tracing] [million] [reading] [alarms] [causes] [weights]
    [overlap] [groups] [outages]
"""

import csv
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import orjson

import workbench as wb

QUESTIONS = ["मेरा राशन कार्ड अभी तक नहीं आया, मुझे क्या करना चाहिए?", "When is the next payment?"]
REPLY = "आपका आवेदन {} जाँच में है। Please keep the receipt, and call again after ten working days."


def tracing(calls=20_000):
    from workbench.traces import writer

    turns = [{"role": ("user", "assistant")[n % 2], "content": REPLY} for n in range(9)]
    for name, asked in ("one message", QUESTIONS[0]), ("nine turns", turns):
        agent = wb.trace(lambda input, district: REPLY)
        agent(asked, "Gaya")
        writer.flush()
        own, whole = time.thread_time(), time.process_time()
        for _ in range(calls):
            agent(asked, "Gaya")
        own = time.thread_time() - own
        writer.flush()
        whole = time.process_time() - whole
        print(f"{name}: {own / calls * 1e6:.1f} µs a call, {whole / calls * 1e6:.1f} with saving")
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.runnables import RunnableLambda

    idle = type("Idle", (BaseCallbackHandler,), {})()
    for name, callbacks in ("no callback", []), ("an idle one", [idle]), ("ours", [wb.trace()]):
        chain, began = RunnableLambda(lambda _: REPLY), time.process_time()
        for _ in range(calls // 4):
            chain.invoke(QUESTIONS[0], {"callbacks": callbacks})
        writer.flush()
        print(f"a runnable with {name}: {(time.process_time() - began) / calls * 4e6:.0f} µs")


def made_up(n):
    draw = random.Random(0)
    for number in range(n):
        yield {
            "id": f"{draw.getrandbits(96):024x}",
            "at": 1_772_409_600 + number * 30 * 86400 / n,
            "input": f"{draw.choice(QUESTIONS)} {number}",
            "output": REPLY.format(number),
            "latency_s": round(draw.random(), 3),
            "district": f"district {int(draw.expovariate(0.1))}",
            "channel": draw.choice(["voice", "chat"]),
        }


def million(n=1_000_000):
    from workbench.store._sql import writing
    from workbench.store.workspace import Workspace

    with writing(Workspace.find()) as db:
        db.execute("DELETE FROM traces")
        rows = ((r.pop("id"), r.pop("at"), orjson.dumps(r).decode()) for r in made_up(n))
        db.executemany("INSERT INTO traces VALUES (?, ?, ?)", rows)
    folder = Workspace.find().folder
    with (folder / "log.jsonl").open("wb") as lines, (folder / "log.csv").open("w") as grid:
        table = csv.writer(grid)
        table.writerow(next(made_up(1)))
        for row in made_up(n):
            row["at"] = datetime.fromtimestamp(row["at"], UTC).isoformat()
            lines.write(orjson.dumps(row) + b"\n")
            table.writerow(row.values())
    for source in "", folder / "log.jsonl", folder / "log.csv":
        subprocess.run([sys.executable, __file__, "--load", source], check=True)


def load(source):
    began = time.perf_counter()
    traces = wb.load_traces(source or None)
    loaded = time.process_time()
    sample = wb.sample(traces, 0.12, 0.02, by=["district", "length"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{Path(source).name or 'recorded'}: CPU {loaded:.1f} s to load, "
        f"{time.process_time() - loaded:.1f} s to sample; "
        f"wall {time.perf_counter() - began:.1f} s; peak {peak:,.0f} MB; {sample}"
    )


def reading(nights=365, a_night=200):
    """Drift over a year of nightly runs, and themes among many different reasons."""
    import pandas as pd

    draw = random.Random(0)
    words = [f"{a}{b}{c}" for a in "bdkmprst" for b in ("an", "el", "ir", "ol") for c in "aeiou"]

    def check(output):
        fault = draw.randrange(8)
        reason = " ".join(words[fault * 4 : fault * 4 + 4] + draw.sample(words, 6))
        return wb.Score(draw.random() < 0.75, reason=reason)

    log = pd.DataFrame(made_up(nights * a_night))
    log["at"] = 1_772_409_600 + log.index * 86400 / a_night
    sample = wb.sample(log, 1)
    for night in range(nights):
        part = sample[night * a_night : (night + 1) * a_night]
        wb.evaluate(part, None, [check], name="nightly", progress=False)
    whole = wb.evaluate(sample, None, [check], progress=False)
    for job, given in (wb.drift, "nightly"), (wb.drift, whole), (wb.failure_themes, whole):
        began = time.process_time()
        found = job(given).headline
        what = f"{nights} runs" if given == "nightly" else f"one run of {len(sample):,}"
        print(f"{job.__name__} on {what}: CPU {time.process_time() - began:.1f} s; {found}")


def alarms(years=200, trials=1000):
    import numpy as np

    from workbench.monitoring.drift import FALSE_ALARMS_A_YEAR
    from workbench.stats.changes import changes, threshold

    draw = np.random.default_rng(0)

    def found(chance, n, series):
        z = threshold(FALSE_ALARMS_A_YEAR, 365 * series)
        return changes(draw.binomial(n, chance) / n, np.full(len(chance), n), z, 0.02)

    weekend = np.arange(365) % 7 > 4
    for name, n, series, chance in [
        ("90%, 200 a day", 200, 1, lambda: np.full(365, 0.9)),
        ("the same, 6 series", 200, 6, lambda: np.full(365, 0.9)),
        ("95%, 30 a day", 30, 1, lambda: np.full(365, 0.95)),
        ("days differ by 2 points, 200 a day", 200, 1, lambda: draw.beta(202, 22.4, 365)),
        ("days differ by 2 points, 5,000 a day", 5000, 1, lambda: draw.beta(202, 22.4, 365)),
        ("weekends 3 points lower, 5,000 a day", 5000, 1, lambda: 0.9 - 0.03 * weekend),
    ]:
        false = sum(len(found(chance(), n, series)) for _ in range(years)) / years * series
        print(f"{name}: {false:.2f} false alarms a year")
    for to, before, series in (0.75, 28, 1), (0.75, 14, 10), (0.75, 3, 6), (0.85, 28, 1):
        days = []
        for _ in range(trials):
            seen = found(np.repeat([0.9, to], [before, 28]), 200, series)
            days.append(next((c.raised - before + 1 for c in seen if c.raised >= before), np.inf))
        within = [f"{np.mean(np.array(days) <= n):.1%} in {n}" for n in (1, 2, 7, 14)]
        print(f"90% to {to:.0%} after {before} days, {series} series: {', '.join(within)} days")


def causes(trials=200):
    """Two weeks before a change and one after: 200 verdicts a day, and 33 labels."""
    import numpy as np
    import pandas as pd

    from workbench.monitoring.causes import cause_of

    draw, later = np.random.default_rng(0), np.repeat([False, True], [2800, 1400])

    def happens(before, after):
        return draw.random(len(later)) < np.where(later, after, before)

    for truth in "agent", "judge", "traffic":
        said = Counter()
        for _ in range(trials):
            hard = happens(0.1, 0.5 if truth == "traffic" else 0.1)
            chance = np.where(hard, 0.55, 0.94)
            good = happens(chance, chance - 0.17 * (truth == "agent"))
            passed = np.where(
                good, happens(0.96, 0.8 if truth == "judge" else 0.96), happens(0.2, 0.2)
            )
            rows = pd.DataFrame({"later": later, "passed": passed * 1.0, "weight": 1.0}).assign(
                people=np.where(happens(1 / 6, 1 / 6), good, np.nan),
                period=later,
                cluster=np.arange(len(later)),
                version="1",
                crashed=False,
                is_code=False,
            )
            fields = pd.DataFrame(
                {"language": hard, "district": draw.integers(30, size=len(later))}
            )
            said[cause_of("rate", rows, fields.astype(str))[0]] += 1
        print(f"It was the {truth}: {dict(said)}")


def weights(trials=300):
    """How often a stratified, capped sample's interval holds the rate of all the traces."""
    import numpy as np
    import pandas as pd

    from workbench.stats.intervals import rates

    draw, n = np.random.default_rng(0), 10_000
    district = draw.choice(4, n, p=[0.7, 0.2, 0.08, 0.02])
    good = draw.random(n) < np.array([0.95, 0.85, 0.6, 0.3])[district]
    at = pd.to_datetime(draw.triangular(0, 0, 5, n), unit="D", origin="2026-03-02")
    log = pd.DataFrame({"at": at, "input": "", "output": good.astype(str), "district": district})
    traces, found = wb.load_traces(log), []
    for seed in range(trials):
        sample = wb.sample(traces, by="district", at_least=40, daily_cap=80, seed=seed)
        passed = [case.output.text == "True" for case in sample]
        weight, rows = [case.fields["sample_weight"] for case in sample], np.arange(len(sample))
        found.append([*np.ravel(rates(rows * 0, rows, passed, 1, weight)), np.mean(passed)])
    rate, low, high, plain = np.transpose(found)
    truth = good.mean()
    print(f"The truth is {truth:.3f}; weighted {rate.mean():.3f}, unweighted {plain.mean():.3f}")
    print(f"The interval holds it {np.mean((low <= truth) & (truth <= high)):.1%} of the time")


def judged(log, **design):
    def good(output):
        return {"good": True, "bad": False}[output]

    return wb.evaluate(wb.sample(log, **design), None, [good], progress=False)


def traffic(draw, days, a_day, chance):
    import numpy as np
    import pandas as pd

    day = np.repeat(np.arange(days), a_day)
    at = pd.to_datetime(day + draw.random(len(day)), unit="D", origin="2026-03-02")
    log = pd.DataFrame({"id": np.arange(len(day)).astype(str), "at": at, "input": "Hi", "day": day})
    log["district"] = draw.choice(["a", "b", "c"], len(day), p=[0.8, 0.15, 0.05])
    return log.assign(output=np.where(draw.random(len(day)) < chance(log), "good", "bad"))


def overlap(trials=40):
    """Drift's daily rates from samples that overlap, against the rate of each day's traffic."""
    import numpy as np

    draw, raised = np.random.default_rng(0), {"by": "district", "at_least": 15}
    designs = {
        "four seeds, with at_least": lambda log: [(log, raised | {"seed": n}) for n in range(4)],
        "one seed, other shares and strata": lambda log: [
            (log, {"judges": 0.2}),
            (log, raised | {"judges": 0.05}),
        ],
        "a moving window, a seed a night": lambda log: [
            (log[log["day"].between(n, n + 3)][150:-150], raised | {"seed": n}) for n in (0, 2, 4)
        ],
        "all traffic, and more of one district": lambda log: [
            (log, raised),
            (log[log["district"] == "b"], {"judges": 0.5, "seed": 1}),
        ],
    }
    for name, design in designs.items():
        errors, held, alarmed = [], [], 0
        for trial in range(trials):
            log = traffic(
                draw, 8, 500, lambda log: log["district"].map({"a": 0.9, "b": 0.6, "c": 0.1})
            )
            parts = design(log.assign(id=log["id"] + f"-{trial}"))
            drift = wb.drift([judged(part.drop(columns="day"), **how) for part, how in parts])
            seen = log[log.index.isin(np.concatenate([part.index for part, _ in parts]))]
            truth = (seen["output"] == "good").groupby(seen["day"]).mean().to_numpy()
            errors += [*(drift.table["rate"] - truth)]
            held += [*((drift.table["low"] <= truth) & (truth <= drift.table["high"]))]
            alarmed += len(drift.alarms) > 0
        noise = np.std(errors) / len(errors) ** 0.5
        print(
            f"{name}: bias {100 * np.mean(errors):+.2f} points (standard error {100 * noise:.2f}), "
            f"coverage {np.mean(held):.1%} of {len(held)} days, an alarm in {alarmed} of {trials}"
        )


def groups(years=20, trials=20):
    """False falls within groups in stable years, and how soon a small group's fall is found."""
    import numpy as np

    draw = np.random.default_rng(0)

    def watched(days, chance):
        log = traffic(draw, days, 100, chance)
        log["region"] = draw.integers(10, size=len(log)).astype(str)
        return wb.drift(judged(log.drop(columns="day"), judges=1))

    false = sum(len(watched(365, lambda log: 0.9).group_falls) for _ in range(years))
    print(f"{false} false falls in {years} years, with 13 groups and 100 traces a day")
    found = Counter()
    for _ in range(trials):
        drift = watched(26, lambda log: 0.9 - 0.5 * ((log["day"] >= 19) & (log["district"] == "c")))
        found.update(
            alarm=len(drift.alarms) > 0, group=any(f.value == "c" for f in drift.group_falls)
        )
    print(
        f"5% of traffic falls from 90% to 40%: found in a week, of {trials} trials: {dict(found)}"
    )


def outages(trials=50):
    """Two weeks at 80%, with conversations of five turns, or an evaluator that breaks on day 10."""
    import numpy as np

    draw = np.random.default_rng(0)

    def talks(spread):
        log = traffic(draw, 14, 150, lambda log: draw.beta(4 / spread, 1 / spread, 420).repeat(5))
        return log.assign(conversation_id=log.index // 5)

    def outage(lost, to=0.8):
        log = traffic(draw, 14, 150, lambda log: np.where(log["day"] < 10, 0.8, to))
        broken = (log["day"] >= 10) & log["output"].isin(lost) & (draw.random(len(log)) < 0.8)
        return log.assign(output=log["output"].mask(broken, "unreadable"))

    for name, made, last in [
        ("turns that agree", lambda: talks(50), 0.8),
        ("turns that don't", lambda: talks(0.01), 0.8),
        ("it breaks on good replies", lambda: outage(["good"]), 0.8),
        ("it breaks on bad replies", lambda: outage(["bad"]), 0.8),
        ("the same, in a fall to 60%", lambda: outage(["bad"], 0.6), 0.6),
    ]:
        held, alarms = [], Counter()
        for _ in range(trials):
            drift = wb.drift(judged(made().drop(columns="day"), judges=1))
            truth = np.repeat([0.8, last], [10, 4])
            held += [*((drift.table["low"] <= truth) & (truth <= drift.table["high"]))]
            alarms.update({*drift.alarms["measure"]})
        print(f"{name}: coverage {np.mean(held):.1%}; alarms in {trials} trials: {dict(alarms)}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--load"]:
        load(sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["WORKBENCH_DIR"] = folder
            for part in (
                tracing,
                million,
                reading,
                alarms,
                causes,
                weights,
                overlap,
                groups,
                outages,
            ):
                if part.__name__ in sys.argv or len(sys.argv) == 1:
                    part()
