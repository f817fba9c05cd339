"""Labels and notes, and what is made of them."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import duplicates
import judge_lab
import labelling
import notes
import numpy as np

import workbench as wb
from features.shared import RATERS, entry, labelled_run, pressed_run, served, traffic, with_labels
from workbench.alignment.fitting import fits
from workbench.models.backend import Weighing


@entry("label", "API", 50, "labels")
def label_from_code(n):
    """Label a tenth of a run"""
    run = labelling.run_to_label(10 * n)

    def work():
        session = wb.labelling(run, "asha")
        for _ in range(n):
            session.label(True)

    return work


@entry("label", "panel", 1000)
def label_panel(n):
    """Open the random and the doubtful queue"""
    run = labelling.run_to_label(n)
    return lambda: [
        wb.widgets.label(run, "asha", asked, queue=queue).sync([], [])
        for queue, asked in [("random", "polite"), ("doubtful", "short")]
    ]


def _task(n):
    return wb.task(labelling.run_to_label(n), None, RATERS, n=n)


def _label_everything(task, links):
    with ThreadPoolExecutor() as pool:
        sent = sum(map(len, pool.map(labelling.work, links)))
    assert task.progress()["done"].sum() == sent > 0


@entry("label", "link server", 25, "items")
def link_server(n):
    """Four raters at once (with their CPU)"""
    task = _task(n)

    def work():
        links = task.serve(port=0)
        _label_everything(task, links.values())
        links.stop()

    return work


@entry("label", "CLI", 25, "items")
def serve_command(n):
    """`serve`, with four raters at once"""
    task = _task(n)

    def work():
        with served() as said:
            _label_everything(task, re.findall(r"http://\S+", said))

    return work


@entry("label", "page", 100, "items")
def packets(n):
    """Four raters' packets"""
    task = _task(n)
    return lambda: task.packets("packets")


@entry("agreement", "API", 500)
def agreement(n):
    """Import labels, agreement, alt-test, export labels"""
    _, run, sheet = labelled_run(n)
    sheet.to_csv("sheet.csv", index=False)

    def work():
        wb.add_labels("sheet.csv", run=run, raters=RATERS)
        wb.agreement(run).disagreements, wb.alt_test(run, 0.1), wb.save_labels("labels.csv", run)

    return work


@entry("agreement", "panel", 500)
def agreement_panel(n):
    """Open every part"""
    _, run = with_labels(n)

    def work():
        panel = wb.widgets.agreement(run)
        panel.over_time(), panel.contested()

    return work


@entry("align", "API", 400, tiny=300)
def align(n):
    """`align`, with a fifth of the cases labelled"""
    judge, run = with_labels(n)
    return lambda: repr(wb.align(judge, run, max_calls=10 * n))


@entry("align", "API", 50, "labels", tiny=40, warm_up=False)
def fit(n):
    """Fit a cut and a head to 1,024 states a label"""
    draw = np.random.default_rng()
    states = draw.normal(size=(n, 1024))
    found = [Weighing([each[0], -each[0]], each.tolist()) for each in states]
    labels = (states[:, :3].sum(axis=1) + draw.normal(size=n) < 0).astype(int)
    return lambda: fits(found, labels, np.arange(n))


@entry("align", "panel", 300)
def lab_panel(n):
    """Open the judge lab, and press Run"""
    judge, run = with_labels(n)
    return lambda: pressed_run(judge_lab.opened_lab(judge, run), "The reply is kind.")


@entry("audit", "API", 30)
def audit(n):
    """Audit a judge on every case"""
    judge, run = with_labels(n)
    return lambda: repr(wb.audit(judge, run, n=n, max_calls=50 * n))


def _noted(n):
    """A run of five times as many traces, whose notes and reasons are grouped by their words."""
    run = traffic(5 * n)
    reader, texts = wb.notes(run).reading("asha"), notes.planted("test", "mixed")
    for _ in range(n):
        reader.note(f"{random.choice(texts)[0]} {duplicates.name(random)}")
    return run


@entry("notes", "API", 50, "notes")
def failure_modes(n):
    """Group by words, rename a mode, and make its judge"""
    run = _noted(n)

    def work():
        found = wb.notes(run)
        found._repr_html_(), found.rename(0, "Passes the buck"), found.judge(0)

    return work


@entry("notes", "panel", 50, "notes")
def notes_panel(n):
    """Open, write ten notes with the curve after each, and show the modes"""
    run = _noted(n)

    def work():
        panel = wb.widgets.notes(run, "asha")
        panel.sync([], [])
        for _ in range(10):
            panel.session.note(f"It is curt about {duplicates.name(random)}.")
            while panel.saturation() is None:
                pass
        while panel.overview() is None:
            pass

    return work
