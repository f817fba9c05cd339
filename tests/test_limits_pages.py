"""The limits of panels and saved pages, at their real sizes, under caps on memory and time."""

from children import said_by
from helpers import questions
from test_limits import pytestmark, sparse, under_caps  # noqa: F401
from test_results import rows_in

import workbench as wb


def recordings(*megabytes):
    files = [sparse(f"{n}.wav", size * 2**20, b"%d" % n) for n, size in enumerate(megabytes)]
    cases = [{"input": file} for file in files]
    return wb.evaluate(cases, lambda input: wb.Output("Hello", files=[input]), name="sounds")


def played(megabytes):
    panel, sent = wb.widgets.results(recordings(megabytes)), []
    (row,) = panel.find()["rows"]
    file = row["sides"][0]["item"]["output"][0]["parts"][-1]["file"]
    panel.send = sent.append
    panel._handle_custom_msg({"id": "1", "method": "media", "args": {"file": file}}, [])
    return (sent[0].get("error") or sent[0]["json"])[:100]


def test_a_panel_plays_a_recording_up_to_the_limit(tmp_path):
    assert "data:audio/" in said_by(under_caps, tmp_path, played, 50)[0]
    assert "over 50 MB" in said_by(under_caps, tmp_path, played, 51)[0]


def page_of_recordings():
    return wb.save_page(recordings(51, 45, 45, 45, 45), "page.html").stat().st_size // 2**20


def test_a_page_leaves_out_the_recordings_that_do_not_fit(tmp_path):
    """In base64, each of the smaller four takes 60 MB."""
    assert 180 <= int(said_by(under_caps, tmp_path, page_of_recordings)[0]) < 200


def page_of(agent):
    run = wb.load_run("large")
    return wb.save_page(run[agent] if agent else run, "page.html")


def test_a_page_holds_many_rows_and_refuses_more(tmp_path):
    async def echo(input):
        return input

    wb.evaluate(questions(1001), {"a": echo, "b": echo}, repeats=100, name="large", progress=False)
    assert "holds up to 200,000" in said_by(under_caps, tmp_path, page_of, None)[0]
    assert not (tmp_path / "page.html").exists()
    said_by(under_caps, tmp_path, page_of, "a")
    assert rows_in(tmp_path / "page.html").count('"case_id"') == 100_100
