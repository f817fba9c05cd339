"""The limits on generating and simulating, within the caps of test_limits.py."""

import json

import pytest
from children import said_by
from helpers import questions
from test_limits import pytestmark, under_caps  # noqa: F401

import workbench as wb

SEED = [{"input": "Hello there", "criteria": "Greets her."}]


def grid(dimensions, values):
    return {f"d{number}": range(values) for number in range(dimensions)}


def generating(dimensions, n=1, seeds=SEED, **options):
    return lambda model: wb.generate(seeds, dimensions, n=n, model=model, **options)


def simulating(personas=1, scenarios=1, **options):
    cast = [f"Person {n}" for n in range(personas)], [f"Goal {n}" for n in range(scenarios)]
    return lambda model: wb.simulate(lambda messages: "Yes?", *cast, user_model=model, **options)


PAST = {
    "cases": ("1 to 100,000", generating(grid(1, 2), 10**9)),
    "a whole grid": ("Give n", generating(grid(20, 10), None)),
    "dimensions": ("up to 20", generating(grid(21, 2))),
    "values": ("1 to 500", generating(grid(1, 10**10))),
    "pairs": ("160,000 pairs", generating(grid(2, 400), 100_000)),
    "variations": ("100,100 variations", lambda _: wb.vary(questions(1001), "typos", each=100)),
    "conversations": ("over 100,000", simulating(5000, 5000)),
    "turns": ("1 to 500", simulating(max_turns=501)),
}
# A budget stops these once they are planned, or they would take minutes.
WITHIN = {
    "many cases": (
        "of 100,000 cases",
        generating(grid(3, 5), 100_000, questions(2000), max_calls=1),
    ),
    "many dimensions": ("of 20,000 cases", generating(grid(20, 2), 20_000, max_calls=1)),
    "many pairs": ("of 1,000 cases", generating(grid(20, 22), 1000, max_calls=1)),
    "many conversations": ("100,000 cases", simulating(400, 250, max_calls=1)),
    "many turns": ("500", lambda model: len(wb.turns(simulating(max_turns=500)(model)))),
}


def attempt(name, url):
    return (PAST | WITHIN)[name][1](wb.model("mock", base_url=url))


@pytest.mark.parametrize("name", PAST)
def test_a_request_past_a_limit_is_refused_before_any_call(name, server, tmp_path):
    assert PAST[name][0] in said_by(under_caps, tmp_path, attempt, name, server.url)[0]
    assert server.stats.requests == 0


@pytest.mark.parametrize("name", WITHIN)
def test_a_large_request_within_the_limits_fits(name, server, tmp_path):
    server.received = None
    server.script = lambda body: json.dumps({"message": "And?", "status": "continue"})
    assert WITHIN[name][0] in said_by(under_caps, tmp_path, attempt, name, server.url)[0]
