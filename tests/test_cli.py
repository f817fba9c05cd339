import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from helpers import dead_url

import workbench as wb
from workbench.cli import main


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases.csv").write_text("input,criteria,script\nHi,Greets,roman\nBye,Parts,roman\n")
    (tmp_path / f"{tmp_path.name}.py").write_text(
        "def agent(input): return input * 30\ndef short(output): return len(output) < 80\n"
        "def filled(output): return bool(output)\n"
        "def down(input): raise ConnectionError('down')\n"
    )
    return f"{tmp_path.name}.py"


def test_run_with_a_file_of_code(project, tmp_path, capsys):
    command = f"run cases.csv -a {project}:agent -e {project}:short --name n --by script"
    assert main([*command.split(), "-o", "out.csv", "-o", "out.html"]) == 0
    assert "1 of 2" in capsys.readouterr().out
    assert wb.load_run("n").agents == ["agent"]
    assert "HiHi" in (tmp_path / "out.csv").read_text(encoding="utf-8-sig")
    assert wb.load_run("n").id in (tmp_path / "out.html").read_text(encoding="utf-8")


def test_a_failure_keeps_its_joiners_and_loses_its_control_codes(tmp_path, capsys):
    word = "वार्\u200dया"
    case = {"id": f"{word}\x1b[2J", "input": "Hi", "output": "Hi", "expected": "Bye"}
    (tmp_path / "cases.json").write_text(json.dumps([case]))
    assert main(["run", "cases.json"]) == 0
    assert f"  {word} [2J (equals)" in capsys.readouterr().out


def test_the_columns_choose_the_evaluators(server):
    assert main(["run", "cases.csv", "--system", "Help.", "-m", "m", "--base-url", server.url]) == 0
    assert list(wb.list_runs()["evaluators"]) == ["correctness"]


def test_a_calibrate_config_runs_as_it_is(server, tmp_path):
    case = {
        "history": [{"role": "user", "content": "Hi"}],
        "evaluation": {"type": "response", "criteria": "Greets"},
    }
    config = {"system_prompt": "Help.", "tools": [], "test_cases": [case]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert main(["run", "config.json", "-m", "m", "--base-url", server.url]) == 0
    assert server.stats.requests == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("missing.csv", "missing.csv"),
        ("cases.csv -a {project}:agnt", 'Did you mean "agent"'),
        ("cases.csv -a {project}:agent", "No model was chosen"),
        ("cases.csv -a {project}:agent -m m --base-url {dead}", "Could not connect"),
        ("cases.csv -a {project}:agent -e {project}:short --max-calls 1", "max_calls=1"),
        ("cases.csv -a {project}:agent -o out.pdf", "Expected a .csv"),
        ("cases.csv -a {project}:agent -o cases.csv", "would overwrite"),
        ("cases.csv -a {project}:agent --markdown cases.csv", "would overwrite"),
        ("cases.csv -a {project}:agent -e {project}:short --by scrpt", 'Did you mean "script"'),
        ("cases.csv -a {project}:down -e {project}:short", "answered none"),
        ("cases.csv -a localhost:8000/chat", "with its http://"),
        ("cases.csv -a no_such_bot:agent", 'no module "no_such_bot"'),
        ("cases.csv --system prompt.jinja", "prompt.jinja can't be read"),
    ],
)
def test_exit_2_when_it_could_not_run(project, capsys, command, message):
    assert main(["run", *command.format(project=project, dead=dead_url()).split()]) == 2
    assert message in capsys.readouterr().err


def test_an_exit_in_the_users_code_is_not_a_pass(tmp_path):
    (tmp_path / "script.py").write_text("raise SystemExit(0)")
    assert main(["run", "cases.csv", "-a", "script.py:agent", "--min-rate", "1"]) == 2


def test_a_crash_is_listed_once(project, capsys):
    main(f"run cases.csv -a {project}:down -e {project}:short -e {project}:filled".split())
    assert capsys.readouterr().out.count("(the agent): ConnectionError") == 2


@pytest.mark.slow
def test_agents_of_one_name_are_all_run(project):
    agents = [word for n in range(2) for word in ("-a", f"{dead_url()}?version={n}")]
    main(["run", "cases.csv", *agents, "-e", f"{project}:short", "--name=n"])
    assert len(wb.load_run("n").agents) == 2


def test_a_prompt_is_read_from_a_file_of_any_name(project, server, tmp_path):
    (tmp_path / "prompt").write_bytes("नमस्ते\r\nHelp.".encode("utf-8-sig"))
    command = f"run cases.csv -e {project}:short -m m --base-url {server.url} --system"
    for given, sent in ("prompt", "नमस्ते\nHelp."), ("Quote the FAQ.md", "Quote the FAQ.md"):
        assert main([*command.split(), given]) == 0
        assert server.received[-1][1]["messages"][0]["content"] == sent


@pytest.mark.slow
def test_a_log_that_lacks_a_script_does_not_stop_the_run(tmp_path):
    (tmp_path / "hi.csv").write_text("input,output,expected\nHi,हाँ,नहीं\n", encoding="utf-8")
    command = [sys.executable, "-m", "workbench.cli", "run", "hi.csv", "--min-rate=1"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 1


def test_a_reference_is_compared_where_a_case_has_no_criteria(server, tmp_path):
    (tmp_path / "mixed.csv").write_text("input,expected,criteria\nHi,Hello,Greets\nBye,ZZZ,\n")
    main(["run", "mixed.csv", "--system", "Help.", "-m", "m", "--base-url", server.url, "--name=n"])
    assert wb.load_run("n").outputs["passed"].tolist() == [True, False]


def test_a_sheet_and_its_columns_are_chosen(tmp_path, capsys):
    with pd.ExcelWriter(tmp_path / "tests.xlsx") as book:
        for month, said in ("March", "Yes"), ("April", "No"):
            row = {"Question": "Open?", "Bot": said, "Answer": "Yes"}
            pd.DataFrame([row]).to_excel(book, sheet_name=month, index=False)
    command = "run tests.xlsx -c Question=input -c Bot=output -c Answer=expected --min-rate 1"
    assert main(command.split()) == 2 and "--sheet" in capsys.readouterr().err
    assert main([*command.split(), "--sheet", "March"]) == 0
    assert main([*command.split(), "--sheet", "April"]) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("cases.csv --field script", "--field is for an agent at a URL"),
        ("cases.csv -H A:b", "-H is for an agent at a URL"),
        ("cases.csv --kind general", "--kind is for an agent at a URL"),
        ("cases.csv --sheet March", "has no sheets"),
        ("cases.csv -m some-model", "--model would not be used"),
        ("cases.csv --judge-model some-model", "--judge-model would not be used"),
        ("config.json --sheet March", "config.json is a Calibrate config"),
        ("config.json -c a=b", "config.json is a Calibrate config"),
        ("cases.csv --cluster nobody", "nobody"),
    ],
)
def test_no_option_is_ignored(project, tmp_path, capsys, options, message):
    (tmp_path / "config.json").write_text('{"system_prompt": "Help.", "test_cases": []}')
    assert main(["run", *options.split(), "-a", f"{project}:agent", "-e", f"{project}:short"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("least", "code"), [("0.4", 2), ("0.9", 1)])
def test_a_failed_export_stops_neither_the_others_nor_the_gates(project, tmp_path, least, code):
    (tmp_path / "taken.csv").mkdir()
    command = f"run cases.csv -a {project}:agent -e {project}:short -o taken.csv -o out.xlsx"
    assert main([*command.split(), "--min-rate", least, "--junit", "gates.xml"]) == code
    assert (tmp_path / "out.xlsx").exists()
    assert ("<failure" in (tmp_path / "gates.xml").read_text()) == (code == 1)


def test_cluster_names_the_unit_of_evidence(project, tmp_path):
    (tmp_path / "many.csv").write_text(
        "input,who\n" + "".join(f"q{n},p{n % 2}\n" for n in range(40))
    )
    command = f"run many.csv -a {project}:agent -e {project}:filled".split()
    assert main([*command, "--name", "a"]) == main([*command, "--name=b", "--cluster=who"]) == 0
    assert wb.load_run("b").summary()["low"].item() < 0.5 < wb.load_run("a").summary()["low"].item()
