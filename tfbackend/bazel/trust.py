"""A trust store for Bazel's JVM, which does not read the system's certificates."""

from __future__ import annotations

import hashlib
import ssl
import struct
from pathlib import Path

from tfbackend.errors import BackendError
from tfbackend.files import read_text, write_if_changed


def write_trust_store(store: Path, own: Path) -> None:
    """Write the system's authorities and the user's: as JKS for Bazel, and as PEM for pip and git."""
    if store.exists():
        return
    context = ssl.create_default_context()
    text = read_text(own)
    footer = "-----END CERTIFICATE-----"
    blocks = [block[block.find("-----BEGIN CERT") :] + footer for block in text.split(footer)[:-1]]
    try:
        context.load_verify_locations(cadata="\n".join(blocks))
        users = [ssl.PEM_cert_to_DER_cert(block) for block in blocks]
    except (ssl.SSLError, ValueError, TypeError):
        raise BackendError(f"{own} holds a damaged certificate.", "Export it again in PEM form.") from None
    certificates = list(dict.fromkeys([*users, *context.get_ca_certs(binary_form=True)]))
    write_if_changed(store.with_suffix(".pem"), "".join(map(ssl.DER_cert_to_PEM_cert, certificates)))
    write_if_changed(store, _as_jks(certificates))


def _as_jks(certificates: list[bytes]) -> bytes:
    """Certificates in the JDK's own format, written here because the official Bazel has no keytool inside."""

    def text(value: str) -> bytes:
        return struct.pack(">H", len(value)) + value.encode()

    body = struct.pack(">III", 0xFEEDFEED, 2, len(certificates))
    for number, certificate in enumerate(certificates):
        body += struct.pack(">I", 2) + text(f"authority-{number}") + bytes(8) + text("X.509")
        body += struct.pack(">I", len(certificate)) + certificate
    return body + hashlib.sha1("changeit".encode("utf-16-be") + b"Mighty Aphrodite" + body).digest()
