"""Every random choice draws from its own seed, so that a resumed run repeats an unbroken one."""

import hashlib


def derive_seed(seed: int, *purpose: str | int) -> int:
    digest = hashlib.sha256(repr((seed, *purpose)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1
