"""Keeping passwords, tokens and control codes out of files and terminals.

A secret is known by its name, such as `password` or `api_key`, or by its place in a URL.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

HIDDEN = "<hidden>"

_PASSWORD_NAME = re.compile(
    r"pass_?(word|wd|phrase|code)|credential|api_?key|^pass$|密码|口令|密钥|秘钥|令牌"
)
# These also name ordinary numbers, as in max_token=8 or the secret of a guessing game.
_TOKEN_NAME = re.compile(
    r"(^|_)(auth|authorization|bearer|cookies?|jwt|sig|signature|pass|pwd?|psw|ak|sk|secret|token)(_|$)"
    r"|(secret|token)$|(^|(access|account|app|auth|license|private|secret|signing)_?)key(_id)?$"
)
_NAME_OF_A_PLACE = re.compile(r"_(file|path|dir|url|env|var)$")
_RANDOM_TEXT = re.compile(r"(?=.*\d)[\w+=/-]{20,}")
_IN_URL = r"(?:(?!://)\S)"
_SECRETS_IN_TEXT = [
    re.compile(pattern)
    for pattern in (
        rf"(?<=://)([^\s/:@]*:(?!\d*/){_IN_URL}*|[^\s/?]*)(?=@)",  # a login; its password may hold / or @
        rf"://(?:(?!\?){_IN_URL})*\?(?!{HIDDEN})([^\s'\"]+)",  # a URL's query
        r"(?<![\w/:.-])[\w.-]+:(?!//)([^\s/@]+)(?=@\w)",  # user:password@host, with no scheme
        r"\b((?:sk-|hf_|ghp_|github_pat_|xox[abp]-|AKIA|eyJ)[\w.-]{16,})",  # the tokens of some services
        rf"\bBearer (?!{HIDDEN})([^\s'\"]+)",
    )
]
_ASSIGNMENT = re.compile(rf"(?<![\w-])([\w-]+)=(?!{HIDDEN}|VALUE\b|\.\.\.|[\w-]+=[^=\s])([^\s;&'\"]+)")
_CONTROL_CODE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SHORTEST_REMEMBERED = 4
_remembered: set[str] = set()  # secrets seen so far, to hide them in other libraries' messages too


def hide_secrets(value: Any, name: str = "") -> Any:
    """Settings or arguments with HIDDEN in place of each secret."""
    if _is_secret(name, value):
        map_text(value if isinstance(value, str | Mapping | list | tuple) else str(value), _remember)
        return HIDDEN
    if isinstance(value, Mapping):
        return {key: hide_secrets(member, str(key)) for key, member in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(hide_secrets, value))
    return _hide_in_text(value) if isinstance(value, str) else value


def hide_in_flags(words: list[str]) -> list[str]:
    """Hide the secrets in a command line. The value of KEY=VALUE is the whole rest of its word."""
    parts = [re.fullmatch(r"(--[\w-]+=)?([\w-]+)=(.*)", word) for word in words]
    return [
        f"{found[1] or ''}{found[2]}={hide_secrets(found[3], found[2])}" if found else hide_secrets(word)
        for word, found in zip(words, parts, strict=True)
    ]


def has_hidden(value: Any) -> bool:
    return HIDDEN in repr(value)


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to each text in nested settings."""
    if isinstance(value, Mapping):
        return {key: map_text(member, change) for key, member in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_text(member, change) for member in value)
    return change(value) if isinstance(value, str) else value


def escape_controls(text: str) -> str:
    """Escape control codes, with which a file's text could move the cursor or write to the clipboard."""
    return _CONTROL_CODE.sub(lambda code: code[0].encode("unicode_escape").decode(), text)


def safe_message(text: str) -> str:
    text = _hide_in_text(text)
    for secret in sorted(_remembered, key=len, reverse=True):
        if secret in text:
            text = re.sub(rf"(?<![0-9A-Za-z]){re.escape(secret)}(?![0-9A-Za-z])", HIDDEN, text)
    return escape_controls(text)


@contextmanager
def safe_errors() -> Iterator[None]:
    """Hide secrets in an exception and its causes. A simulator's errors often quote its arguments."""
    try:
        yield
    except Exception as raised:
        error: BaseException | None = raised
        seen = set()
        while error is not None and id(error) not in seen:
            seen.add(id(error))
            error.args = map_text(error.args, safe_message)
            for part in ("strerror", "filename") if isinstance(error, OSError) else ():
                if isinstance(text := getattr(error, part), str):
                    setattr(error, part, safe_message(text))
            error = error.__cause__ or error.__context__
        raise


def _is_secret(name: str, value: Any) -> bool:
    if not name or type(value) not in (str, int, float, list, tuple, dict) or value in ("", HIDDEN):
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    if _NAME_OF_A_PLACE.search(name):
        return False
    if _PASSWORD_NAME.search(name):
        return True
    if _TOKEN_NAME.search(name):
        return not re.fullmatch(r"-?\d{1,5}(\.\d+)?", str(value))
    return name.endswith("key") and bool(_RANDOM_TEXT.fullmatch(str(value)))


def _hide_in_text(text: str) -> str:
    for pattern in _SECRETS_IN_TEXT:
        text = pattern.sub(lambda found: _hide_group(found, 1), text)
    return _ASSIGNMENT.sub(_hide_assigned, text)


def _hide_assigned(found: re.Match[str]) -> str:
    is_plain_word = found[2].rstrip(",)").lower() in ("true", "false", "none")
    return _hide_group(found, 2) if _is_secret(found[1], found[2]) and not is_plain_word else found[0]


def _hide_group(found: re.Match[str], group: int) -> str:
    secret = found[group]
    _remember(secret.partition(":")[2] or secret)
    for part in re.findall(r"=([^&]{8,})", secret):
        _remember(part)
    return found.string[found.start() : found.start(group)] + HIDDEN


def _remember(secret: str) -> str:
    if len(secret) >= _SHORTEST_REMEMBERED and secret not in HIDDEN:
        _remembered.update({secret, unquote(secret)})
    return secret
