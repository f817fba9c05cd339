"""The panels in a sandboxed frame that takes its content's height, as Colab draws each output."""

import json
import threading

import pytest
from playwright.sync_api import expect

import workbench as wb

# The attributes are those of Colab's own frames. It allows no dialogs.
PAGE = """<body style="margin: 0"><iframe style="display: block; border: 0; width: 900px; height: 0"
  sandbox="allow-downloads allow-forms allow-pointer-lock allow-popups allow-same-origin
  allow-scripts allow-popups-to-escape-sandbox" srcdoc="<!doctype html><body style='margin: 0'>">"""

# What anywidget gives a view, with each message passed to the panel in Python.
DRAW = """async ([esm, css, data]) => {
  const listeners = new Set();
  const model = {
    get: () => data,
    on: (event, listener) => event === "msg:custom" && listeners.add(listener),
    off: () => {},
    async send(request) {
      const replies = await toKernel(JSON.stringify(request));
      for (const reply of replies) listeners.forEach((listener) => listener(reply));
    },
  };
  document.head.append(Object.assign(document.createElement("style"), { textContent: css }));
  const el = document.body.appendChild(document.createElement("div"));
  const fit = () => { frameElement.style.height = `${el.offsetHeight}px`; };
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(el);
  const url = URL.createObjectURL(new Blob([esm], { type: "text/javascript" }));
  (await import(url)).default.render({ model, el });
}"""

# The panel's height in a short frame and in a tall one.
HEIGHTS = """() => [40, 3000].map((height) => {
  const before = frameElement.style.height;
  frameElement.style.height = `${height}px`;
  const own = document.body.firstElementChild.offsetHeight;
  frameElement.style.height = before;
  return own;
})"""


@pytest.fixture
def in_frame(open_page):
    def drawn(panel):
        sent, main = [], threading.current_thread()
        # Colab drops what other threads send.
        panel.send = lambda message: threading.current_thread() is main and sent.append(message)

        def to_kernel(request):
            panel._handle_call(panel, json.loads(request), [])
            replies, sent[:] = [*sent], []
            return replies

        page = open_page("about:blank")
        page.expose_function("toKernel", to_kernel)
        page.set_content(PAGE)
        page.frames[1].evaluate(DRAW, [panel._esm, panel._css, panel._data])
        return page.frames[1]

    return drawn


@pytest.fixture
def judge(model):
    return wb.Judge("polite", "The reply is polite.", model=model)


@pytest.fixture
def run(judge):
    reply = "Your order has shipped.\n\n" * 40
    cases = [{"input": f"Where is order {n}?", "output": reply} for n in range(12)]
    run = wb.evaluate(cases, None, [judge], progress=False)
    for rater in "ravi", "meena":
        session = wb.labelling(run, rater)
        for n in range(12):
            session.label(n % 2 == 0 or rater == "ravi")
    return run


@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (lambda run, judge: wb.widgets.results(run), "Where is order"),
        (lambda run, judge: wb.widgets.label(run, "asha"), "Where is order"),
        (lambda run, judge: wb.widgets.notes(run, "asha"), "Where is order"),
        (lambda run, judge: wb.widgets.judge_lab(judge, run), "Where is order"),
        (lambda run, judge: wb.widgets.agreement(run), "meena"),
    ],
    ids=["results", "label", "notes", "judge_lab", "agreement"],
)
def test_a_panels_size_does_not_follow_its_frames(in_frame, run, judge, make, shown):
    frame = in_frame(make(run, judge))
    expect(frame.locator("body")).to_contain_text(shown)
    short, tall = frame.evaluate(HEIGHTS)
    assert 250 < short < 2000 and tall == pytest.approx(
        short, abs=40
    )  # Less a scroll bar's effect.
    assert frame.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_label_is_given_from_the_keyboard(in_frame, run):
    frame = in_frame(wb.widgets.label(run, "asha"))
    frame.get_by_text("Where is order").first.click()
    frame.page.keyboard.press("p")
    frame.page.keyboard.press("Enter")
    expect(frame.locator("body")).to_contain_text("1 of 12")
    while not len(given := wb.labels(run).query("rater == 'asha'")):
        frame.page.wait_for_timeout(20)
    assert given["label"].tolist() == [True]
