"""Which values are credentials, and which only look like one."""

import base64
import json
import random
import string
import time
from urllib.parse import quote

import pytest
from helpers import questions, stored_bytes
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import workbench as wb


def made_up(seed, size=32):
    draw = random.Random(seed)
    return "q7Z" + "".join(draw.choices(string.ascii_letters + string.digits, k=size - 3))


def stored_reply(text):
    return wb.evaluate([{"input": "Well?"}], lambda input: text).outputs["output"][0]


@pytest.mark.parametrize(
    ("name", "value", "is_hidden"),
    [
        ("DB_PASSWD", "/made/up/value/of/one/here", True),
        ("MYSQL_PWD", "/made/up/value/of/two/here", True),
        ("MY_PASSWORD", "three words with spaces", True),
        ("SMTP_PASS", "Hunter2!x9", True),
        ("OPENAI_API_KEY_2", made_up(1), True),
        ("STRIPE_KEY_PROD", made_up(2), True),
        ("TOKEN_FOR_SLACK", made_up(3), True),
        ("SIGNING_KEY", "purple-monkey-dishwasher", True),
        ("GITHUB_PAT", made_up(4), True),
        ("PWD", "/made/up/value/of/four/here", False),
        ("OLDPWD", "/made/up/value/of/five/here", False),
        ("PARTITION_KEY", "customer_account_id", False),
        ("IDEMPOTENCY_KEY", made_up(5), False),
        ("REPORT_KEY", "reports/2024/q1_summary.csv", False),
        ("TITLE_KEY", "customerAccountNumber", False),
        ("API_KEY_FILE", "/run/secrets/made_up_key", False),
        ("TOKENIZER_NAME", "bert-base-multilingual-cased", False),
    ],
)
def test_a_variable_is_a_credential_by_its_name_and_value(monkeypatch, name, value, is_hidden):
    monkeypatch.setenv(name, value)
    assert stored_reply(value) == ("[hidden]" if is_hidden else value)


@pytest.mark.parametrize(
    "text",
    [
        "Set password = get_password() and api_key='YOUR_API_KEY'.",
        "Use postgres://user:password@localhost:5432/db or https://a.example:8080/x@y",
        "The key: consistency. Your token: A-17. Bearer bonds are rare.",
        "See https://shop.example/search?key=shoes&sort_key=created_at_2024",
        "The task-list-for-the-next-quarter is on the risk-assessment-2024-final page.",
        '{"max_tokens": 100000000, "key_points": "Be polite", "primary_key": "a1b2c3d4e5f6a7b8c9"}',
        "Order 550e8400-e29b-41d4-a716-446655440000, commit 2e9db1e4f00d2e9db1e4f00d2e9db1e4f00d",
        "pip install sk-learn-extra-tools-for-everyone. Forgot your password: contact support.",
        "token = self.oauth2_token; T={key:r.uid+t._context.staticPlot}; api_key: AzureApiKey",
        '{"key": "orders/2027/01/invoice-123456.pdf"}',
        "पासवर्ड password: बदलने के लिए कार्यालय जाएँ",
    ],
)
def test_honest_text_is_left_alone(text):
    assert stored_reply(text) == text


# Carriers of a value that nobody has told us of.
SHAPES = [
    "could not connect to postgresql://bot:{}@db/prod",
    "redis://:{}@cache:6379",
    "400 for url: https://maps.example/v1?q=a&key={}&b=1",
    "https://blob.example/f?sv=2024&sig={}",
    "Authorization: Bearer {}",
    "{{'x-api-key': '{}'}}",
    "[('Authorization', b'Basic {}')]",
    '{{"client_secret": "{}"}}',
    "Server=db;Uid=bot;Pwd={};",
    "Cookie: session={}",
    "नमस्ते\nsk-proj-{}",
    "यह gsk_{} है",
    "AIza{}",
    "ghp_{}",
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}",
    "https://hooks.slack.com/services/T01/B02/{}",
    "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----",
]
# Spellings of one that is in the environment.
SPELLINGS = [
    str,
    json.dumps,
    lambda value: quote(value, safe=""),
    lambda value: value.encode().hex(),
    lambda value: base64.b64encode(f"bot:{value}".encode()).decode(),
    lambda value: base64.urlsafe_b64encode(f"asha:{value}!".encode()).decode(),
]


@pytest.mark.slow
@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@example(seed=100, carrier=SPELLINGS[4])
@given(seed=st.integers(100, 10**9), carrier=st.sampled_from([*SHAPES, *SPELLINGS]))
def test_no_stored_or_exported_text_holds_a_credential(monkeypatch, tmp_path, seed, carrier):
    secret = made_up(seed)
    monkeypatch.setenv("WORKBENCH_DIR", str(folder := tmp_path / made_up(None)))
    if isinstance(carrier, str):
        text, sought = carrier.format(secret), secret[8:24]
    else:
        monkeypatch.setenv("SHOP_API_KEY_2", secret := f'{secret} "é/+')
        text = carrier(secret)
        sought = text[12:28]

    @wb.trace
    def agent(input, note=None):
        if input.endswith("fail"):
            raise RuntimeError(text)
        return wb.Output(text, [{"name": "send", "args": {"body": text}}], steps={"log": text})

    def quoting(output):
        return wb.Score(False, reason=output)

    cases = [
        {"id": f"{text} {end}", "input": f"{text} {end}", "expected": text, "note": text}
        for end in ("answer", "fail")
    ]
    asked = wb.Question("fine", f"It does not say {text}".replace("{{", "{ {"))
    run = wb.evaluate(cases, agent, [quoting, wb.checks.equals("no"), asked], name=text)
    agent(text, note=text)
    wb.task(run, asked, ["asha"]).labelling("asha").label(False, text)

    gates = run.gates(min_rate=1)
    gates.save_junit(folder / "gates.xml"), gates.save_markdown(folder / "gates.md")
    run.export(folder / "results.csv"), wb.save_labels(folder / "labels.csv")
    shown = f"{wb.load_traces().to_csv()} {run!r} {run._repr_html_()} {wb.list_runs().to_csv()}"
    exported = wb.export_workspace(tmp_path / f"{folder.name}.wb").read_bytes()
    assert "[hidden]" in run.outputs["output"][0]
    assert sought.encode() not in stored_bytes(folder) + exported + shown.encode()


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_hidden_in_a_reply_and_in_a_field(shape, workspace):
    text = shape.format(secret := made_up(shape))
    wb.evaluate([{"input": "Hi", "details": {"log": [text]}}], lambda input: text)
    assert secret[8:24].encode() not in stored_bytes(workspace)


@pytest.mark.parametrize(
    "text",
    [
        "mysql://root:tiger@db refused",
        "GET /v1?apikey=abcdefg failed",
        "login(password='open sesame please') failed",
    ],
)
def test_an_error_loses_even_a_weak_credential(text):
    def agent(input):
        raise OSError(text)

    error = wb.evaluate(questions(1), agent).outputs["error"][0]
    assert "[hidden]" in error and not any(w in error for w in ("tiger", "abcdefg", "sesame"))


@pytest.mark.parametrize(
    "piece", ["key=", "://a:", "sk-", "eyJ", "eyJaaaaaaaaaaaa.", "bearer ", "\\", "cookie:a", "aA"]
)
def test_hiding_takes_linear_time(piece):
    began = time.process_time()
    stored_reply(piece * (400_000 // len(piece)))
    assert time.process_time() - began < 10
