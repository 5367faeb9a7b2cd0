"""Secrets and control codes, in texts as users and their libraries write them."""

import pytest

from parl_agents.redaction import escape_controls, hide_secrets, safe_message


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr("parl_agents.redaction._remembered", set())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://li:hunter2@lab.example/set", "https://<hidden>@lab.example/set"),
        ("https://li:a/b@c@lab.example/set", "https://<hidden>@lab.example/set"),
        ("https://sometoken@lab.example/set", "https://<hidden>@lab.example/set"),
        ("https://lab.example/set.zip?X-Amz-Signature=abc&Expires=1", "https://lab.example/set.zip?<hidden>"),
        ("mysql+pymysql://root:123456@db.example:3306/m", "mysql+pymysql://<hidden>@db.example:3306/m"),
        ("root:123456@db.example", "root:<hidden>@db.example"),
        ("Server=db;Uid=li;Pwd=hunter2;", "Server=db;Uid=li;Pwd=<hidden>;"),
        ("host=db password=hunter2 port=1", "host=db password=<hidden> port=1"),
        ("Bearer abc.def", "Bearer <hidden>"),
    ],
)
def test_a_secret_in_a_text_is_hidden_and_the_rest_stays(text, shown):
    assert hide_secrets(text) == shown
    assert hide_secrets(shown) == shown


@pytest.mark.parametrize(
    "name", ["password", "db_passwd", "apiKey", "api-key", "access_key", "tushare_token", "secret", "密码"]
)
def test_a_secret_is_known_by_its_name_at_any_depth(name):
    assert hide_secrets({"db": {name: "hunter2", "port": 1}}) == {"db": {name: "<hidden>", "port": 1}}


def test_ordinary_arguments_stay():
    arguments = {
        "max_tokens": 512, "token_count": 8, "secret": 42, "sort_key": "close", "passengers": 4,
        "token_file": "token.txt", "author": "li", "auth": False, "url": "http://127.0.0.1:8000/a@b",
        "model": "module:Name", "start": "09:30", "signal": "on", "sigma": "wide",
    }  # fmt: skip
    assert hide_secrets(arguments) == arguments


def test_a_known_secret_is_found_in_the_words_of_other_code():
    hide_secrets({"password": "hunter2"})
    assert safe_message("login failed for 'hunter2'") == "login failed for '<hidden>'"


def test_control_codes_are_spelled_out():
    assert (
        escape_controls("a\x1b]0;title\x07\r\x9b\u202e\n\t杯") == "a\\x1b]0;title\\x07\\r\\x9b\\u202e\n\t杯"
    )
