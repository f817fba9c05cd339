import pytest

import workbench as wb


@pytest.mark.parametrize(
    ("name", "is_hidden"),
    [("DB_PASSWD", True), ("MYSQL_PWD", True), ("PWD", False), ("OLDPWD", False)],
)
def test_a_password_is_hidden_and_the_shell_s_folder_is_not(monkeypatch, name, is_hidden):
    monkeypatch.setenv(name, value := f"/made/up/value/of/{name}/here")
    run = wb.evaluate([{"input": "Well?"}], lambda input: value)
    assert [*run.outputs["output"]] == ["[hidden]" if is_hidden else value]
