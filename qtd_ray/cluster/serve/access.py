"""Who may call: the holder of the API key or, where there is no key, programs on this machine."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import os
from dataclasses import dataclass

from fastapi import HTTPException, Request

KEY_VARIABLE = "QTD_API_KEY"
SHORTEST_KEY = 16


@dataclass(frozen=True)
class Access:
    """The rule of entry. It holds the key's SHA-256 only, since Ray stores and logs what it sends to replicas."""

    digest: bytes | None = None

    @classmethod
    def from_environment(cls) -> Access:
        """The rule for the key in `KEY_VARIABLE`, or for none."""
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not key:
            return cls()
        if len(key) < SHORTEST_KEY or not (key.isascii() and key.isprintable()):
            raise ValueError(f"{KEY_VARIABLE} must be {SHORTEST_KEY} or more ASCII characters: openssl rand -hex 16")
        return cls(hashlib.sha256(key.encode()).digest())

    def check_host(self, host: str) -> None:
        """Refuse to listen beyond this machine without a key."""
        if self.digest is None and not is_loopback(host):
            raise ValueError(f"other machines can reach {host!r}: set {KEY_VARIABLE}, or listen on 127.0.0.1")

    def check_request(self, request: Request) -> None:
        """Raise 401 for a wrong key or, without keys, 403 for a caller from elsewhere."""
        if self.digest is not None:
            scheme, _, key = request.headers.get("authorization", "").partition(" ")
            offered = hashlib.sha256(key.strip().encode()).digest()
            if scheme.lower() != "bearer" or not hmac.compare_digest(offered, self.digest):
                raise HTTPException(
                    401, "send the API key as 'Authorization: Bearer KEY'", {"WWW-Authenticate": "Bearer"}
                )
        elif not _is_local(request):
            raise HTTPException(403, f"without {KEY_VARIABLE}, only this machine is answered, and only as localhost")


def is_loopback(host: str) -> bool:
    """Whether ``host`` can only mean this machine. Names are not resolved: whoever owns one can point it anywhere.

    >>> [is_loopback(host) for host in ("localhost", "127.0.0.1", "::1", "0.0.0.0", "", "localhost.example")]
    [True, True, True, False, False, False]
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_local(request: Request) -> bool:
    # Any web page can make its visitor's browser call loopback. Then Origin names the page's site or, if that
    # site's name has been rebound to 127.0.0.1, Host does.
    host = request.headers.get("host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    same_site = request.headers.get("origin") in (None, f"http://{host}", f"https://{host}")
    return same_site and is_loopback(name) and request.client is not None and is_loopback(request.client.host)
