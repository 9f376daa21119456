"""Tokens and agents' credentials. They are long and random, so a fast hash guards them."""

import hashlib
import re
import secrets


def new_secret() -> str:
    return f"eh_{secrets.token_urlsafe(32)}"


def looks_like_a_token(secret: str) -> bool:
    return re.fullmatch(r"eh_[\w-]{43}", secret, re.ASCII) is not None


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
