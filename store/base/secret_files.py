"""Recognises the files that hold secrets, by their usual names and by a private key's header."""

import re
from functools import lru_cache

HEADER_BYTES = 16 * 1024
"""A key is looked for this far into a file, which allows for certificates ahead of it."""

_DATA = r"(json|ya?ml|toml|ini|cfg|conf|xml|properties|txt|csv)"
_NAMES = (
    r"\.env(?!\.(example|sample|template)\Z)[^/]* | [^/]*\.env(\.local)?",
    r"\.dev\.vars[^/]* | \.flaskenv",
    r"[^/]*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|ovpn|secrets?|kubeconfig)",
    r"id_(rsa|dsa|ecdsa|ed25519)[^/]* | ssh_host_[^/]*_key",
    r"[^/]*\.(tfvars(\.json)?|tfstate(\.[^/]*)?) | \.terraformrc | credentials\.tfrc\.json",
    r"[._]netrc | \.npmrc | \.yarnrc\.yml | \.pypirc | \.git-credentials | \.dockercfg",
    r"\.pgpass | pgpass\.conf | \.my(login)?\.cnf | \.htpasswd | \.s3cfg | \.boto | kubeconfig",
    r"\.vault[-_](token|pass[^/]*) | wp-config\.php | local\.settings\.json | \.claude\.json",
    rf"([^/]*[._-])?(secrets?|credentials|creds)(\.[\w-]+)?\.{_DATA} | credentials",
    r"client_secret[^/]*\.json | [^/]*service[-_]?account[^/]*\.json | token\.json",
    r"\.(ssh|gnupg|aws|azure|secrets|password-store)/.* | \.config/(gcloud|rclone)/.*",
    r"\.kube/config | \.docker/config\.json | gh/hosts\.yml | \.m2/settings\.xml",
    r"(\.codex|\.?composer|containers|opencode)/auth\.json",
)
_NAME = re.compile(
    rf"/({'|'.join(_NAMES)})(~|\.(bak|backup|old|orig))?\Z", re.IGNORECASE | re.VERBOSE
)
# The header counts only with a key after it, so that code and docs which mention it are ordinary.
_KEY = re.compile(
    rb"""PRIVATE\ KEY(\ BLOCK)?\ ?-{4,5}
        (\s|\\[rn]|[A-Za-z-]{1,30}:\ [^\n\\]{0,200}+)*+ [A-Za-z0-9+/]{16}
      | \APuTTY-User-Key-File-\d | AGE-SECRET-KEY-1[0-9A-Z]{58}""",
    re.VERBOSE,
)


@lru_cache(1024)
def has_secret_name(path: str) -> bool:
    return _NAME.search(path) is not None


def holds_private_key(text: bytes | str) -> bool:
    start = text[:HEADER_BYTES]
    data = start.encode(errors="replace") if isinstance(start, str) else start
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = data.decode("utf-16", "replace").encode()  # PowerShell's `>` saves text so.
    return (b"KEY" in data or data.startswith(b"PuTTY")) and _KEY.search(data) is not None
