"""Cases whose right answer a prompt of "Know N" gives where the case's number ends below N."""

import re

import workbench as wb

RIGHT = wb.checks.equals()


def cases(count):
    return [
        {"id": f"c{n}", "input": f"सवाल {n} <b>?</b>", "expected": "yes", "topic": f"t{n % 2}"}
        for n in range(count)
    ]


def reply(body):
    system, asked = (message["content"] for message in body["messages"])
    return "yes" if int(asked.split()[1]) % 10 < int(re.search(r"\d+", system)[0]) else "no"


def numbers_in(text):
    return {int(n) for n in re.findall(r"सवाल (\d+)", text)}
