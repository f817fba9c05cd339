"""What the lab's panel does in the kernel, whether or not a page is open."""

import pytest
from helpers import refusal
from judged_runs import judged, label, people
from test_align import scripted

import workbench as wb


@pytest.fixture
def panel(server, model):
    run, judge = judged(server, model)
    label(run, range(60))
    return wb.widgets.judge_lab(judge, run, progress=False)


def test_align_takes_the_version_on_screen_and_needs_no_page_to_finish(panel, server):
    first = panel.judge
    panel.lab.run("Pass multiples of 3.")
    server.script = scripted("Pass multiples of 2.")
    panel.align(1)
    panel._job._thread.join()
    assert panel.alignment.original is first
    assert panel.judge.prompt == "Pass multiples of 1.\n\nGuidelines:\n- Pass multiples of 2."
    assert panel.overview()["outcome"]["words"].startswith("Use the new version")
    panel.lab.use(1)
    assert panel.overview()["outcome"] is None


def test_a_refused_prompt_is_withdrawn_but_a_known_version_stays(panel, server, model):
    lab, first = panel.lab, panel.judge
    server.script = lambda _: refusal(401, "Incorrect API key")
    with pytest.raises(wb.WorkbenchError, match="API key"):
        lab.run("Pass multiples of 2.")
    assert lab.judge is first and wb.load_judge("even", model=model).prompt == first.prompt
    lab.adopt(first.edit("Pass multiples of 3."))
    with pytest.raises(wb.WorkbenchError, match="API key"):
        lab.run()
    assert lab.version()["number"] == 2


def test_a_correction_keeps_the_reason_unless_it_gives_another(panel):
    row = panel.lab.tune[0]
    for reason, kept in (None, row.labels[0].reason), ("", ""):
        panel.lab.correct(row.item.id, "Asha", not row.human, reason)
        assert people(panel.lab.source, history=True)["reason"].iloc[-1] == kept
