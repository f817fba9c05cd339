"""Tasks, and the links and packets that hand them out, without a browser."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

import pytest
from labelled_runs import POLITE, history, label_some, recorded, sample, tuning

import workbench as wb
from workbench.annotation.tasks import task_on_rows

TEAM = ["asha", "ravi", "मीना", "john"]


def share(task, rater):
    return task.labelling(rater).sync(ahead=None)["next"]


def answer(id, item, label=True):
    return {"id": id, "kind": "label", "item": item, "answers": {"polite": {"label": label}}}


def post(link, *actions, body=None):
    with urlopen(link, body or json.dumps({"actions": actions}).encode()) as reply:
        return json.load(reply)


def status(link, body=None):
    try:
        with urlopen(link, body) as reply:
            return reply.status
    except HTTPError as error:
        error.close()
        return error.code


@pytest.fixture
def task():
    return wb.task(recorded(30), None, ["asha", "ravi"], n=10, overlap=1, name="pilot")


@pytest.fixture
def links(task):
    links = task.serve(port=0)
    yield links
    links.stop()


@pytest.mark.parametrize(
    ("overlap", "raters_an_item"),
    [(None, {2: 60}), (1, {1: 60}), (0.2, {1: 48, 2: 12}), (2.5, {2: 30, 3: 30}), (4, {4: 60})],
)
def test_items_are_shared_out_evenly(overlap, raters_an_item):
    run = recorded(100)
    task = wb.task(run, ["polite"], TEAM, n=60, overlap=overlap)
    shares = [share(task, rater) for rater in TEAM]
    seen = Counter(item for each in shares for item in each)
    assert Counter(seen.values()) == raters_an_item
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert set(seen) == set(wb.labelling(run, "x").sync(ahead=60)["next"])
    if overlap != 1:
        assert all({*one} & {*other} for one, other in combinations(shares, 2))


def test_equal_chances_give_equal_weights():
    run = recorded(50)
    label_some(wb.task(run, None, ["asha"], n=5).labelling("asha"), 5)
    label_some(wb.task(run, None, ["ravi"], n=20).labelling("ravi"), 20)
    label_some(wb.labelling(run, "asha"), 5)
    assert len(sample(run)) == 30
    assert {label.weight for label in history(run)} == {1.0}


def test_a_task_on_given_rows_keeps_their_weights_in_proportion():
    run = recorded(10)
    label_some(task_on_rows(run, None, ["asha"], {0: 2, 1: 2, 5: 8}).labelling("asha"), 9)
    weights = {label.item: label.weight for label in history(run)}
    assert [weights[item] for item in run.outputs["item"][[0, 1, 5]]] == [0.5, 0.5, 2.0]


def test_a_task_shows_its_progress_and_can_be_reopened(task):
    session = task.labelling("asha")
    session.skip()
    label_some(session, 2)

    same = wb.task(task.run, None, ["asha", "ravi"], n=10, overlap=1, name="pilot")
    assert [*wb.list_tasks()["id"]] == [same.id] == [wb.load_task().id]
    progress = wb.load_task("pilot").progress()
    assert progress.pop("last_active").notna().tolist() == [True, False]
    assert progress.to_numpy().tolist() == [["asha", 5, 2, 1, 3], ["ravi", 5, 0, 0, 5]]
    assert "2 of 5" in task._repr_html_() and "No item has two raters" in repr(task)


def test_names_stay_text_in_a_cell_and_in_a_folder(tmp_path):
    raters = ["<img src=x>", "../up", "..?up", "मीना"]
    task = wb.task(recorded(4), None, raters, name="<script>")
    links = task.serve(port=0)
    shown = task._repr_html_() + links._repr_html_()
    links.stop()
    assert "<img src=x" not in shown and "<script" not in shown
    paths = task.packets(tmp_path / "out")
    assert sorted(paths.values()) == sorted((tmp_path / "out").iterdir())
    assert paths["मीना"].name.startswith("मीना-")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"raters": []}, "Expected different names"),
        ({"raters": ["Asha", "asha"]}, "Expected different names"),
        ({"overlap": 5}, "from 1 to the 4"),
        ({"overlap": "all"}, "overlap is 'all'"),
        ({"n": 0}, "n is 0"),
        ({"evaluators": wb.Question("q", "{{absent}}")}, "applies to any item"),
    ],
)
def test_a_task_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(wb.InputError, match=message):
        wb.task(recorded(3), **{"evaluators": None, "raters": TEAM} | options)


def test_a_link_is_on_loopback_and_a_retry_adds_nothing(task, links):
    assert links["asha"].startswith("http://127.0.0.1:")
    first = post(links["asha"])["next"][0]
    assert [post(links["asha"], answer("1", first))["done"] for _ in range(2)] == [1, 1]
    assert len(history(task.run)) == len(sample(task.run)) == 1


def test_a_link_reaches_only_its_raters_items(task, links):
    theirs = share(task, "ravi")
    post(links["ravi"], answer("1", theirs[0]))
    reply = post(links["asha"], answer("2", theirs[1]), {"id": "3", "kind": "undo", "of": "1"})
    assert set(reply["refused"]) == {"2", "3"}
    assert not {*reply["next"]} & {*theirs}
    assert [label.rater for label in history(task.run)] == ["ravi"]
    for altered in (links["asha"].replace("-0-", "-1-"), links["asha"].replace("-0-", "-7-")):
        assert status(altered) == status(altered, b'{"actions": []}') == 404
    assert status(links["asha"][:-1]) == status(links.server.url) == 404


def test_a_link_shows_and_changes_nothing_of_another_rater_or_task(task, links):
    shared = wb.task(task.run, None, ["asha", "ravi"], n=4, overlap=2, name="shared")
    asha, ravi = (served := shared.serve(port=0)).values()
    item = share(shared, "ravi")[0]
    private = answer("1", item, False)
    private["answers"]["polite"]["reason"] = "only-ravi-said-this"
    post(ravi, private)

    as_ravi = {"rater": "ravi", "actions": [answer("1", item) | {"rater": "ravi"}]}
    replies = [post(asha), post(asha, body=json.dumps(as_ravi).encode())]
    with urlopen(asha) as page:
        seen = page.read().decode() + json.dumps(replies)
    assert "only-ravi" not in seen and ravi[-32:] not in seen
    assert {(each.rater, each.label) for each in history(task.run)} == {
        ("asha", True),
        ("ravi", False),
    }
    assert status(asha.replace(shared.id, task.id)) == 404
    served.stop()


def test_a_revoked_link_stops_at_once_and_the_others_outlast_a_restart(task, links, workspace):
    before = dict(links)
    post(before["asha"], answer("1", share(task, "asha")[0]))
    task.revoke("asha")
    assert status(before["asha"]) == status(before["asha"], b'{"actions": []}') == 404
    assert post(links["asha"])["done"] == 1

    links.stop()
    with pytest.raises(URLError):
        urlopen(before["ravi"])
    again = task.serve(port=int(links.server.url.rpartition(":")[2]))
    assert status(before["ravi"]) == 200 and status(before["asha"]) == 404
    again.stop()

    tables = b"".join(path.read_bytes() for path in workspace.glob("workspace.sqlite*"))
    assert before["ravi"][-32:].encode() not in tables and links.server.key not in tables


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"not json", 400),
        (b"[]", 400),
        (b"[" * 100_000, 400),
        (b'{"actions": [7]}', 400),
        (json.dumps({"actions": [{"id": "1", "kind": "again"}] * 101}).encode(), 400),
        (b" " * (2**20 + 1), 413),
    ],
    ids=range(6),
)
def test_a_bad_request_is_refused(links, body, code):
    assert status(links["asha"], body) == code


def test_a_port_that_is_taken_is_named(task):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(wb.InputError, match=f"port {port}"):
            task.serve(port=port)


@pytest.mark.slow
def test_twenty_raters_lose_nothing_while_a_run_writes():
    task = wb.task(recorded(100), None, [f"rater {n}" for n in range(20)], overlap=3)
    links, finished = task.serve(port=0), threading.Event()

    def keep_writing():
        while not finished.is_set():
            wb.evaluate([{"input": str(n)} for n in range(500)], str.upper, progress=False)

    def work(link):
        reply = post(link)
        while reply["next"]:
            reply = post(link, answer(reply["next"][0], reply["next"][0]))

    with ThreadPoolExecutor(21) as pool:
        writing = pool.submit(keep_writing)
        try:
            list(pool.map(work, links.values()))
        finally:
            finished.set()
            links.stop()
    writing.result()
    assert len(history(task.run)) == len(sample(task.run)) == 300


@pytest.mark.slow
def test_the_command_serves_and_revokes(task):
    command = [sys.executable, "-m", "workbench.cli", "serve", "pilot"]
    with subprocess.Popen([*command, "--port=0"], stdout=subprocess.PIPE, text=True) as serving:
        try:
            rater, link = serving.stdout.readline().split()
            assert (rater, post(link)["total"]) == ("asha", 5)
            subprocess.run([*command, "--revoke", "asha"], check=True)
            assert status(link) == 404
        finally:
            serving.send_signal(signal.SIGINT)
    assert serving.returncode == 0


@pytest.fixture
def hand_back(task, tmp_path):
    def written(*actions, **changes):
        path = tmp_path / "labels-asha.json"
        content = {"workbench_packet": 1, "task": task.id, "rater": "asha", "actions": actions}
        path.write_text(json.dumps(content | changes))
        return path

    return written


def test_a_file_handed_back_gives_answers_only_and_counts_once(task, hand_back):
    one, two, *_ = share(task, "asha")
    claims = {"weight": 9, "picked": "chosen", "blind": False, "at": "2090-01-01T00:00:00+00:00"}
    early = [answer("1", one) | claims, answer("2", two)]
    late = [*early, {"id": "3", "kind": "undo", "of": "2"}, answer("4", two, False)]
    for actions in (early, late, late, early):
        wb.add_labels(hand_back(*actions))

    labels = history(task.run)
    assert [label.label for label in labels] == [True, True, None, False]
    assert {(each.weight, each.picked, each.blind) for each in labels} == {(1.0, "random", True)}
    assert labels[0].at < "2090"
    assert [*tuning(task.run).values()] == [True, False]


def test_a_task_moves_with_its_workspace_but_its_links_do_not(
    task, links, hand_back, tmp_path, monkeypatch
):
    one, two, *_ = share(task, "asha")
    wb.add_labels(hand_back(answer("1", one)))
    exported = wb.export_workspace(tmp_path / "work.wb")
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "another"))
    wb.merge_workspace(exported)
    wb.add_labels(hand_back(answer("1", one), answer("2", two)))

    moved = wb.load_task("pilot")
    assert len(history(moved.run)) == len(sample(moved.run)) == 2
    there = moved.serve(port=0)
    assert status(links["asha"].replace(links.server.url, there.server.url)) == 404
    there.stop()


def test_a_named_task_takes_in_raters_and_items_and_nobody_loses_any(task, tmp_path, monkeypatch):
    small = wb.export_workspace(tmp_path / "small.wb")
    before = {rater: {*share(task, rater)} for rater in task.raters}
    grown = wb.task(recorded(30), None, ["मीना", "Asha", "ravi"], n=18, overlap=2, name="pilot")
    shares = {rater: {*share(grown, rater)} for rater in grown.raters}
    assert (grown.id, grown.raters) == (task.id, ["asha", "ravi", "मीना"])
    assert all(before[rater] < shares[rater] for rater in before)
    seen = Counter(item for each in shares.values() for item in each)
    assert len(seen) == 18 and min(seen.values()) == 2

    with pytest.warns(UserWarning, match="keeps मीना, its 18 items"):
        wb.task(task.run, None, ["asha", "ravi"], n=10, overlap=1, name="pilot")
    large = wb.export_workspace(tmp_path / "large.wb")
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "another"))
    for path in small, large, small:
        wb.merge_workspace(path)
    assert {rater: {*share(wb.load_task("pilot"), rater)} for rater in shares} == shares


def test_a_live_agents_task_goes_on_until_the_agent_or_the_cases_change():
    def made(agent=lambda input: uuid.uuid4().hex, n=4):
        run = wb.evaluate([{"input": str(i)} for i in range(n)], agent, [POLITE], progress=False)
        return wb.task(run, None, ["asha"], name="pilot")

    label_some((first := made()).labelling("asha"), 2)
    with pytest.warns(UserWarning, match=f"outputs of the run {first.run.id}"):
        again = made()
    assert again.id == first.id and len(wb.labels(again.run)) == 2
    assert len({first.id, made(lambda input: input * 2).id, made(n=5).id}) == 3


def test_only_served_tasks_answer_and_revoking_reaches_a_namesake(task, links):
    other = wb.task(recorded(7), None, ["Asha"], name="pilot").serve(port=0)
    first, second, ravi = links["asha"], other["asha"], links["ravi"]
    assert status(first) == status(second) == 200
    wb.load_task("pilot").revoke("asha")
    assert status(first) == status(second) == 404
    links.stop()
    assert (status(ravi), status(other["asha"])) == (404, 200)
    other.stop()


def test_a_link_gives_only_the_files_on_its_raters_cards():
    from PIL import Image

    cases = [{"input": colour} for colour in ("red", "blue")]
    run = wb.evaluate(cases, lambda input: Image.new("RGB", (9, 9), input), [POLITE])
    links = wb.task(run, None, ["asha", "ravi"], overlap=1).serve(port=0)
    (own, mine), (their, theirs) = (
        (card["id"], card["view"]["output"][0]["parts"][-1]["file"])
        for link in links.values()
        for card in post(link)["cards"]
    )
    asked = [(own, mine), (own, theirs), (their, theirs)]
    codes = [status(f"{links['asha']}?item={item}&file={file}") for item, file in asked]
    links.stop()
    assert codes == [200, 422, 422]


def test_a_list_or_a_folder_of_files_is_added_and_withdrawals_are_no_labels(
    task, hand_back, tmp_path
):
    (one, two, *_), (three, *_) = share(task, "asha"), share(task, "ravi")
    (folder := tmp_path / "back").mkdir()
    (folder / "photo.jpg").touch()
    undo = {"id": "3", "kind": "undo", "of": "2"}
    early = hand_back(answer("1", one), answer("2", two)).rename(tmp_path / "early.json")
    hand_back(answer("1", one), answer("2", two), undo).rename(folder / "asha.json")
    hand_back(answer("1", three), rater="ravi").rename(folder / "ravi.json")
    with pytest.raises(wb.InputError, match=r"photo\.jpg is not a file that a packet saved"):
        wb.add_labels([early, folder / "photo.jpg"])
    assert repr(wb.add_labels(folder)) == (
        "Added 2 labels. Raters: asha, ravi. Evaluators: polite. Taken back: 1. "
        "Ignored files: photo.jpg."
    )
    assert wb.add_labels([early, str(folder / "ravi.json")]) == 0
    assert len(sample(task.run)) == 2


def test_no_undo_in_a_packet_takes_back_an_answer_given_by_link(task, hand_back):
    item = share(task, "asha")[0]
    task.labelling("asha").label(False)
    actions = answer("1", item), {"id": "2", "kind": "undo", "of": "1"}, answer("3", item)
    for _ in range(2):
        assert "1 conflict" in repr(wb.add_labels(hand_back(*actions)))
        assert [*sample(task.run).values()] == [*tuning(task.run).values()] == [False]
    assert [label.label for label in history(task.run)] == [True, False]


def test_a_wrong_file_is_refused_with_its_cause(task, hand_back, tmp_path):
    own, theirs = share(task, "asha")[0], share(task, "ravi")[0]
    for actions, changes, message in [
        ([answer("1", own), answer("2", theirs)], {}, "answer 2: .* not one of asha's"),
        ([answer("3", own, 7)], {}, "answer 1: .*Expected pass or fail"),
        ([], {"task": "another"}, "merge that workspace"),
        ([], {"rater": "nobody"}, "not a rater of this task"),
    ]:
        with pytest.raises(wb.InputError, match=message):
            wb.add_labels(hand_back(*actions, **changes))
    cut = hand_back(answer("1", own))
    cut.write_text(cut.read_text()[:-9])
    for path, message in [(cut, "is damaged"), (task.packets(tmp_path)["asha"], "Hand back")]:
        with pytest.raises(wb.InputError, match=message):
            wb.add_labels(path)
    assert history(task.run) == []


def test_a_packet_holds_only_its_raters_open_items(task, tmp_path):
    (done,) = label_some(task.labelling("asha"), 1)
    others = share(task, "asha")
    task.labelling("asha").skip()
    wb.labelling(task.run, "ravi", POLITE).label(False, "ravi-said-so")
    page = task.packets(tmp_path)["asha"].read_text(encoding="utf-8")
    assert all(item in page for item in others)
    assert not any(absent in page for absent in [done, "ravi", *share(task, "ravi")])


def test_a_reason_past_the_limit_refuses_that_label_alone():
    run = recorded(2)
    session = wb.task(run, None, ["asha"]).labelling("asha")
    actions = [
        {"id": str(length), "kind": "label", "item": item}
        | {"answers": {"polite": {"label": True, "reason": "क" * length}}}
        for item, length in zip(session.sync()["next"], [2001, 2000], strict=True)
    ]
    assert session.sync(actions)["refused"] == {
        "2001": "A reason is text of up to 2,000 characters."
    }
    assert [len(label.reason) for label in history(run)] == [2000]


@pytest.mark.parametrize("stored_format", ["1", "2"])
def test_the_same_call_finds_a_task_that_an_earlier_release_made(stored_format, workspace):
    shutil.copytree(Path(__file__).parent / "formats" / stored_format, workspace)
    earlier = wb.load_task("pilot")
    assert wb.task("first", None, ["asha", "मीना"], overlap=2, name="pilot").id == earlier.id
