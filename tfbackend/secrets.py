"""What counts as a secret, and how text is rid of one. No other module decides this.

A secret is known by where it stands: a login before a host, a signed query, the value of a header, or the value of
something with a name like TOKEN. Once one has been seen there, it is also hidden wherever else it turns up.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

HIDDEN = "(hidden)"

_SECRET_NAME = re.compile(
    r"(token|secret|passw(or)?d|passphrase|(api|access|private)[_.-]?key|(?<![a-z])(auth|pass)|authorization)(?![a-z])",
    re.IGNORECASE,
)
_NAME_OF_A_PLACE = re.compile(r"(file|path|dir|sock|url|helper|scopes?)$", re.IGNORECASE)
_ORDINARY_VALUE = re.compile(r"\d{0,4}|true|false|yes|no|on|off|none", re.IGNORECASE)
_COMPILER_FLAG = re.compile(r"[-/]D|--\w*(copt|cxxopt|conlyopt|linkopt)=")  # Its defines are meant for the wheel.

# Every repeat is bounded, so that a long line costs no more than many short ones.
_LOGIN = r"(?P<secret>[^/\s]{1,4096})@"
_LOGIN_IN_URL = re.compile(rf"(?<=://){_LOGIN}")
_LOGIN_IN_ADDRESS = re.compile(rf"(?:^|(?<=://)){_LOGIN}")  # A remote service may be given with no scheme.
# With no scheme, as in me:password@host. An image's digest, a C++ symbol's version and a mail address look alike.
_BARE_LOGIN = re.compile(
    r"(?<![^\s='\",])(?!mailto:|@)(?P<secret>[\w.%+@\\-]{1,200}:(?![:/])[^\s/]{1,4096})@"
    r"(?!sha256:)(?:\d{0,9}[a-z][a-z\d.-]{0,250}|[\w.-]{1,250}(?=:\d)|\d+(?:\.\d+){3}|\[[\da-f:]+\])"
    r"(?::\d+)?(?![^\s/'\",])",
    re.IGNORECASE,
)
# Where an address is expected, a token may stand alone before it.
_LOGIN_OF_SERVICE = re.compile(
    rf"(?:proxy|remote_cache|remote_executor|remote_downloader|bes_backend) ?[= ] ?['\"]?(?!-){_LOGIN}", re.IGNORECASE
)
_SIGNED_QUERY = re.compile(
    r"[?&](?:[\w-]{0,40}(?:signature|credential)|sig|key)=(?P<secret>[^\s&#'\"]+)", re.IGNORECASE
)
_HEADER = re.compile(r"--\w{1,40}_header[= ]['\"]?(?:[\w-]{1,99} ?[=:] ?)?(?P<secret>.+?)(?= --|$)", re.MULTILINE)
_AUTHORIZATION = re.compile(r"authorization['\"]? ?[=:] ?['\"]?(?:bearer|basic) (?P<secret>[^\s'\"]+)", re.IGNORECASE)
_ASSIGNED_NAME = re.compile(r"(?<![\w.-])[\w.-]{1,200}(?==)")
_ASSIGNED_VALUE = re.compile(r"=['\"]?(?P<secret>[^\s&'\"]*)")
_SHORTEST_TO_LOOK_FOR = 8  # A shorter one could be an ordinary word.

_seen: set[str] = set()
_public = {"tensorflow", "tfbackend"}


def without_login(address: str) -> str:
    """An address less its `user:password@`."""
    return _LOGIN_IN_ADDRESS.sub("", address)


def login_in(address: str) -> str | None:
    """An address's `user:password`."""
    found = _LOGIN_IN_ADDRESS.search(address)
    return found["secret"] if found else None


def holds_secret(text: str) -> bool:
    """Whether a flag, a URL or a line holds a secret."""
    return any(_places_of_secrets(text))


def is_secret_variable(name: str, value: str) -> bool:
    return (
        _is_secret_assignment(name, value) or holds_secret(value) or bool(_LOGIN_OF_SERVICE.search(f"{name}={value}"))
    )


def _register(values: Iterable[str]) -> None:
    """Have these values hidden from now on, wherever they appear."""
    _seen.update(value for value in values if len(value) >= _SHORTEST_TO_LOOK_FOR)


def declare_public(texts: Iterable[object]) -> None:
    """Keep these paths, labels and file names whole. A word that is in one of them cannot be kept secret anyway."""
    _public.update(map(str, texts))


def register_secrets_in(texts: Iterable[str]) -> None:
    """Have the secrets that these texts hold hidden from now on."""
    for text in texts:
        for start, end in _places_of_secrets(text):
            secret = text[start:end]
            _register([secret, re.split("[ :]", secret)[-1]])  # `Bearer X` and `me:X` may come back as X alone.


def register_environment() -> None:
    _register(value for name, value in os.environ.items() if _is_secret_assignment(name, value))
    register_secrets_in(value for value in os.environ.values() if "://" in value or "@" in value)
    register_secrets_in(f"{name}={value}" for name, value in os.environ.items() if name.lower().endswith("proxy"))


def without_secrets(text: str) -> str:
    """Text that is fit to be shown or stored. TensorFlow has Bazel print every rc option, the user's own included."""
    if "://" in text:
        text = _LOGIN_IN_URL.sub(lambda found: "" if _is_login(found) else found[0], text)
    pieces = []
    position = 0
    for start, end in sorted(_places_of_secrets(text)):
        if start >= position:
            pieces += [text[position:start], HIDDEN]
        position = max(position, end)
    text = "".join([*pieces, text[position:]])
    for secret in sorted(_seen, key=len, reverse=True):
        if secret in text and not any(secret in public for public in tuple(_public)):
            text = text.replace(secret, HIDDEN)
    return text


def json_without_secrets(value: Any) -> Any:
    """A JSON value with every text in it rid of secrets."""
    if isinstance(value, dict):
        return {key: json_without_secrets(inner) for key, inner in value.items()}
    if isinstance(value, (list, tuple)):
        return [json_without_secrets(inner) for inner in value]
    return without_secrets(value) if isinstance(value, str) else value


def _places_of_secrets(text: str) -> Iterator[tuple[int, int]]:
    if "://" in text:
        yield from (found.span("secret") for found in _LOGIN_IN_URL.finditer(text) if _is_login(found))
        yield from (found.span("secret") for found in _SIGNED_QUERY.finditer(text))
    if "@" in text:
        yield from (found.span("secret") for found in _LOGIN_OF_SERVICE.finditer(text))
        yield from (found.span("secret") for found in _BARE_LOGIN.finditer(text) if not _is_in_compiler_flag(found))
    if "_header" in text:
        yield from (found.span("secret") for found in _HEADER.finditer(text))
    if _SECRET_NAME.search(text):
        yield from (found.span("secret") for found in _AUTHORIZATION.finditer(text))
        yield from _assigned_secrets(text)


def _assigned_secrets(text: str) -> Iterator[tuple[int, int]]:
    for word in re.finditer(r"\S+", text):
        if _COMPILER_FLAG.match(word[0].lstrip("'\"")):
            continue
        position = word.start()
        while name := _ASSIGNED_NAME.search(text, position, word.end()):
            position = name.end()
            value = _ASSIGNED_VALUE.match(text, position) if _is_secret_name(name[0]) else None
            if value:
                position = value.end()
                if not _ORDINARY_VALUE.fullmatch(value["secret"]):
                    yield value.span("secret")


def _is_in_compiler_flag(found: re.Match[str]) -> bool:
    word = found.string[max(0, found.start() - 200) : found.end()].split()[-1]
    return bool(_COMPILER_FLAG.match(word.lstrip("'\"")))


def _is_login(found: re.Match[str]) -> bool:
    return found["secret"] != "git"  # As in ssh://git@host, which is everybody's.


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NAME_OF_A_PLACE.search(name)


def _is_secret_assignment(name: str, value: str) -> bool:
    return _is_secret_name(name) and not _ORDINARY_VALUE.fullmatch(value)
