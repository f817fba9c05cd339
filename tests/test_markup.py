from html import escape

import pytest

from workbench import markup
from workbench.markup import Html, tag

HOSTILE = """<img src=x onerror="alert('1')">"""


@pytest.mark.parametrize(
    "shown",
    [
        tag("p", HOSTILE, [HOSTILE], title=HOSTILE),
        tag("br") + HOSTILE,
        markup.card(HOSTILE, HOSTILE, [HOSTILE], [HOSTILE]),
        markup.table([HOSTILE], [[HOSTILE, markup.badge(HOSTILE, markup.BAD)]]),
        markup.tiles([(HOSTILE,) * 3]),
        markup.box(Html(), HOSTILE, HOSTILE, [(HOSTILE,) * 3]),
    ],
    ids=["tag", "plus", "card", "table", "tiles", "box"],
)
def test_text_is_escaped_exactly_once(shown):
    assert "<img" not in shown and "&amp;" not in shown and escape(HOSTILE) in shown


def test_marked_html_is_kept():
    assert tag("p", Html("<i>a</i>"), tag("br"), class_="x") == '<p class="x"><i>a</i><br></p>'


def test_a_whole_output_is_a_plain_string_that_users_can_add_markup_to():
    assert ("<h1>" + markup.card("title", "", [])).startswith("<h1><div")
