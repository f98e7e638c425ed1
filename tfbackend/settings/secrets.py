"""What counts as a secret, and how text is rid of one. No other module decides this."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "(hidden)"

_LOGIN = r"[^/\s]+@"
_LOGIN_IN_URL = rf"(?<=://){_LOGIN}"
_LOGIN_IN_ADDRESS = rf"(?:^|(?<=://)){_LOGIN}"  # A remote service may be given with no scheme.
_HEADER_FLAG = r"--\w+_header"
_ASSIGNMENT = r"(password|token|secret|api_?key)=."


def without_login(address: str) -> str:
    """An address less its `user:password@`."""
    return re.sub(_LOGIN_IN_ADDRESS, "", address)


def login_in(address: str) -> str | None:
    """An address's `user:password`."""
    found = re.search(_LOGIN_IN_ADDRESS, address)
    return found[0].removesuffix("@") if found else None


def is_secret_flag(flag: str) -> bool:
    return bool(re.search(rf"{_HEADER_FLAG}\b|{_LOGIN_IN_URL}|{_ASSIGNMENT}", flag, re.IGNORECASE))


def may_hold_login(value: str) -> bool:
    """Whether a value of unknown meaning, such as a variable's, is best kept out of the rc."""
    return "@" in value


def table_holds_secret(table: Mapping[str, Any]) -> bool:
    """Whether a [tool.tfbuild] table has a header or a login anywhere, its overrides included."""
    headers = r"'remote[-_]headers': \[?['\"]\w"
    return bool(re.search(f"{headers}|{_LOGIN_IN_URL}", str(table), re.IGNORECASE))


def without_secrets(output: str) -> str:
    """Bazel's output less headers and logins. TensorFlow has it print every rc option, the user's own included."""
    if "_header" in output:
        header_value = rf"({_HEADER_FLAG}[= ][^=\s]+=).*?(?= --|$)"
        output = re.sub(header_value, rf"\1{HIDDEN}", output, flags=re.MULTILINE)
    if "@" in output:
        output = re.sub(_LOGIN_IN_URL, "", output)
    return output
