"""Notebook cells that define `f`. In each, EDIT stands for one of two values."""

import re

PRELUDE = """
import collections, dataclasses, datetime, decimal, enum, functools, heapq, itertools, logging
import os, pathlib, queue, re, string, threading, typing
import numpy as np, pandas as pd, pydantic
import workbench as wb
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
def model(name="m", **more): return wb.model(name, base_url="http://127.0.0.1:9/v1", **more)
"""

# Each holds a number, and comes with the expression that reads it back.
VALUES = {
    "number": ("EDIT", "{}"),
    "list": ("[EDIT]", "{}[0]"),
    "nested": ("{'a': [{'b': (EDIT,)}]}", "{}['a'][0]['b'][0]"),
    "set": ("{EDIT, 'x', 'y', 'z'}", "len({})"),
    "dict key": ("{EDIT: 'a'}", "max({})"),
    "defaultdict": ("collections.defaultdict(int, a=EDIT)", "{}['other']"),
    "widget": ("__import__('ipywidgets').IntText(EDIT)", "{}.value"),
    "deque": ("collections.deque([EDIT])", "{}[0]"),
    "frame": ("pd.DataFrame({'a': [EDIT], 'b': ['x']})", "len({})"),
    "frame of lists": ("pd.DataFrame({'a': [[EDIT]]})", "len({})"),
    "series": ("pd.Series([1], index=[EDIT])", "len({})"),
    "long array": ("np.r_[np.zeros(5000), EDIT, np.zeros(5000)]", "len({})"),
    "numpy number": ("np.float32(EDIT)", "int({})"),
    "regex": ("re.compile('a{EDIT}')", "{}.groups"),
    "regex flags": ("re.compile('a', re.I * (EDIT - 2))", "{}.groups"),
    "regex method": ("re.compile('a{EDIT}').findall", "len({}('a'))"),
    "path": ("pathlib.Path('EDIT.txt')", "len({}.name)"),
    "date": ("datetime.date(2020, 1, EDIT)", "{}.day"),
    "decimal": ("decimal.Decimal(EDIT)", "int({})"),
    "range": ("range(EDIT)", "len({})"),
    "template": ("string.Template('EDIT $a')", "len({}.template)"),
    "dataclass": ("dataclasses.make_dataclass('C', ['n'], slots=True)(EDIT)", "{}.n"),
    "named tuple": ("collections.namedtuple('C', 'n')(EDIT)", "{}.n"),
    "pydantic": ("pydantic.create_model('C', n=(int, 0))(n=EDIT)", "{}.n"),
    "lambda": ("lambda: EDIT", "{}()"),
    "model": ("model('mEDIT')", "bool({})"),
    "model's setting": ("model(temperature=EDIT)", "bool({})"),
    "bound model": ("model().bind(temperature=EDIT)", "bool({})"),
    "prompt": ("ChatPromptTemplate([('system', 'Say EDIT'), ('user', '{x}')])", "len({})"),
    "judge": ("wb.Judge('j', 'Under EDIT words', model=model())", "bool({})"),
    "check": ("wb.checks.contains('EDIT')", "bool({})"),
    "chat agent": ("wb.chat_agent(model(), 'Say EDIT')", "bool({})"),
}

# Each holds a VALUE, and defines `g`, which reads it by the name in <brackets>.
ROUTES = {
    "global": "v = VALUE\ndef g(): return <v>",
    "generator": "v = VALUE\ndef g(): return sum(<v> for _ in 'a')",
    "default": "def g(v=VALUE): return <v>",
    "keyword default": "def g(*, v=VALUE): return <v>",
    "closure": "def make(v):\n def g(): return <v>\n return g\ng = make(VALUE)",
    "partial": "def h(v): return <v>\ng = functools.partial(h, v=VALUE)",
    "cached helper": "v = VALUE\n@functools.lru_cache\ndef g(): return <v>",
    "recursion": "v = VALUE\ndef g(n=1): return g(0) if n else <v>",
    "table of helpers": "v = VALUE\nT = {'a': lambda: <v>}\ndef g(): return T['a']()",
    "function's attribute": "def g(): return <g.v>\ng.v = VALUE",
    "class attribute": "class C: v = [VALUE]\ndef g(): return <C.v[0]>",
    "base class": "class B: v = [VALUE]\nclass C(B): pass\ndef g(): return <C().v[0]>",
    "callable object": "class C:\n def __init__(s, v): s.v = v\n"
    " def __call__(s): return sum(<s.v> for _ in 'a')\ng = C(VALUE)",
    "fitted object": "class C:\n def fit(s, v): s.v = v\n def read(s): return <s.v>\n"
    "c = C()\nc.fit(VALUE)\ng = c.read",
    "property": "v = VALUE\nclass C:\n @property\n def p(s): return <v>\n"
    "c = C()\ndef g(): return c.p",
    "decorator": "def deco(v):\n def wrap(h):\n  @functools.wraps(h)\n  def w(): return <v>\n"
    "  return w\n return wrap\n@deco(VALUE)\ndef g(): pass",
    "beside a counter": "S = {'calls': 0, 'v': VALUE}\n"
    "def g():\n S['calls'] += 1\n return <S['v']>",
    "beside a local dict": "W = {'v': VALUE}\ndef g():\n d = {}\n d['v'] = W['v']\n"
    " return <d['v']>",
    "copied and filled": "W = [VALUE]\ndef g():\n w = list(W)\n w.append(1)\n return <w[0]>",
}

# Each defines `note(x)`, which keeps count of its calls.
STATE = {
    "global counter": "n = 0\ndef note(x):\n global n\n n += 1",
    "nonlocal counter": "def mk():\n n = 0\n def note(x):\n  nonlocal n\n  n += 1\n return note\n"
    "note = mk()",
    "list of one": "n = [0]\ndef note(x): n[0] += 1",
    "log": "LOG = []\ndef note(x): LOG.append(x)",
    "log by alias": "LOG = []\ndef note(x):\n log = LOG\n log.append(x if x else None)",
    "log's method": "LOG = []\nnote = LOG.append",
    "log in a comprehension": "LOG = []\ndef note(x): [LOG.append(c) for c in x]",
    "log as an argument": "LOG = []\ndef put(x, to): to.append(x)\ndef note(x): put(x, to=LOG)",
    "log as a default": "def note(x, log=[]): log.append(x)",
    "log in a partial": "def put(to, x): to.append(x)\nnote = functools.partial(put, [])",
    "log after an error": "LOG = []\ndef note(x):\n try: 1 / 0\n except Exception: LOG.append(x)",
    "log in a frame": "F = pd.DataFrame({'x': []}, dtype=object)\ndef note(x): F.loc[len(F)] = [x]",
    "log in a file": "P = pathlib.Path('log.txt')\ndef note(x):\n with open(P, 'a') as to:\n"
    "  to.write(x)\n P.read_text()",
    "cache": "memo = {}\ndef note(x):\n if x not in memo: memo[x] = len(x)\n return memo[x]",
    "cache by setdefault": "memo = {}\ndef note(x): memo.setdefault(x, []).append(1)",
    "lru_cache": "@functools.lru_cache\ndef note(x): return x",
    "set": "seen = set()\ndef note(x): seen.add(x)",
    "Counter": "N = collections.Counter()\ndef note(x): N.update(x)",
    "defaultdict": "D = collections.defaultdict(list)\ndef note(x): D[x].append(1)",
    "heap": "H = []\ndef note(x): heapq.heappush(H, x)",
    "rows' hits": "R = [{'hits': 0}]\ndef note(x):\n for r in R: r['hits'] += 1",
    "function's attribute": "def note(x): note.calls += 1\nnote.calls = 0",
    "class attribute": "class K:\n n = 0\n def go(s): type(s).n += 1\nk = K()\ndef note(x): k.go()",
    "class's log": "class K:\n log = []\n def go(s, x): K.log.append(x)\ndef note(x): K().go(x)",
    "object": "class K:\n def __init__(s): s.n, s.log = 0, []\n def __call__(s, x):\n"
    "  s.n += 1\n  s.last = x\n  s._put(x)\n def _put(s, x): s.log.append(x)\nnote = K()",
    "dataclass": "@dataclasses.dataclass\nclass K: n: int = 0\nk = K()\ndef note(x): k.n += 1",
    "cached property": "class K:\n @functools.cached_property\n def p(s): return object()\n"
    "k = K()\ndef note(x): k.p",
    "lazy client": "client = None\ndef note(x):\n global client\n client = client or [x]",
    "plumbing": "L, Q, N = threading.Lock(), queue.Queue(), itertools.count()\n"
    "log = logging.getLogger('x')\ndef note(x):\n with L: Q.put(next(N))\n log.info(x)",
}

# Whole cells, for what the tables above can't say.
CELLS = {
    "body": "def f(output): return len(output) < EDIT",
    "lambdas on a line": "f = [lambda output: EDIT, lambda output: 0][0]",
    "method": "class C:\n def ok(s): return EDIT\ndef f(output): return C().ok()",
    "enum": "class E(enum.Enum): A = EDIT\ndef f(output): return E.A.value",
    "dataclass default": "@dataclasses.dataclass\nclass C: n: int = EDIT\n"
    "def f(output): return C().n",
    "dataclass factory": "@dataclasses.dataclass\nclass C:\n"
    " n: list = dataclasses.field(default_factory=lambda: [EDIT])\ndef f(output): return C().n[0]",
    "pydantic constraint": "class C(pydantic.BaseModel): n: int = pydantic.Field(0, le=EDIT)\n"
    "def f(output): return C().n",
    "pydantic type": "class C(pydantic.BaseModel): n: typing.Literal[0, EDIT] = 0\n"
    "def f(output): return C().n",
    "pydantic validator": "class C(pydantic.BaseModel):\n n: int = 0\n"
    " @pydantic.field_validator('n')\n @classmethod\n def v(c, n): return EDIT\n"
    "def f(output): return C(n=1).n",
    "history's prompt": "H = [{'role': 'system', 'content': 'Say EDIT'}]\n"
    "def f(output):\n H.append({'role': 'user', 'content': output})\n return len(H)",
    "environment": "os.environ['TEST_LIMIT'] = 'EDIT'\n"
    "def f(output): return int(os.getenv('TEST_LIMIT'))",
    "file": "pathlib.Path('p.txt').write_text('EDIT')\n"
    "def f(output): return int(pathlib.Path('p.txt').read_text())",
    "by name": "def g(): return EDIT\nN = 'g'\ndef f(output): return globals()[N]()",
    "a text called key": "SORT_KEY = 'customer number EDIT'\ndef f(output): return len(SORT_KEY)",
    "a secret that must not leak": "SECRET = 'sk-EDIT0123456789abcdef'\n"
    "def f(output): return SECRET not in output",
    "a literal that must not leak": "def f(output): return 'sk-EDIT0123456789abcdef' in output",
    "declared": "def f(output): return 1\nf.version = 'EDIT'",
    "declared in the signature": "def f(output, version='EDIT'): return 1",
    "traced": "@wb.trace\ndef g(): return EDIT\ndef f(output): return bool(g)",
    "fitted by a library": "from sklearn.linear_model import Ridge\n"
    "m = Ridge().fit([[0], [1]], [0, EDIT])\ndef f(output): return m.predict([[1]])[0]",
    "a chain's helper": "v = [EDIT]\ndef g(): return v[0]\n"
    "f = RunnableLambda(lambda x: x['output']) | (lambda _: g())",
    "a chain's schema": "class V(pydantic.BaseModel): n: int = pydantic.Field(description='EDIT')\n"
    "c = ChatPromptTemplate(['{output}']) | model().with_structured_output(V)\n"
    "def f(output): return bool(c)",
    "a tool's body": "@tool\ndef t(x: str):\n 'Looks up.'\n return EDIT\n"
    "def f(output): return t.invoke('a')",
    "an agent's tool": "from langchain.agents import create_agent\n"
    "def t(x: str):\n 'Looks up.'\n return EDIT\n"
    "a = create_agent(model(), [t], system_prompt='Hi')\ndef f(output): return bool(a)",
    "an agent's prompt": "from langchain.agents import create_agent\n"
    "a = create_agent(model(), [], system_prompt='Say EDIT')\ndef f(output): return bool(a)",
}
GRAPH = """
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
class S(typing.TypedDict):
 n: int
b = StateGraph(S)
b.add_node('one', lambda s: {'n': %s})
b.add_node('n2', lambda s: {'n': 2})
b.add_node('n3', lambda s: {'n': 3})
b.set_entry_point('one')
b.add_conditional_edges('one', lambda s: 'n%s', ['n2', 'n3'])
b.add_edge('n2', %s)
graph = b.compile(checkpointer=InMemorySaver())
def f(output): return graph.invoke({'n': 0}, {'configurable': {'thread_id': output}})['n']
"""
CELLS |= {
    "a graph's node": GRAPH % ("EDIT", 2, "'n3'"),
    "a graph's router": GRAPH % (1, "EDIT", "'n3'"),
    "a graph's edge": GRAPH % (1, 2, "['n3', '__end__'][EDIT - 2]"),
}


def cell(value="number", route="global", state="log"):
    made, read = VALUES[value]
    body = re.sub(r"<(.+?)>", lambda held: read.format(held[1]), ROUTES[route])
    body = body.replace("VALUE", made)
    return f"{body}\n{STATE[state]}\ndef f(output):\n note(output)\n return float(g())"


def run_cell(source, edit=2, filename="<cell>"):
    names = {"__name__": "__main__"}
    exec(PRELUDE, names)
    exec(compile(source.replace("EDIT", str(edit)), filename, "exec"), names)
    return names["f"]
