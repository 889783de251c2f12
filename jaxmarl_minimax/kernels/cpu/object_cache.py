"""Machine code, kept from one process to the next inside JAX's persistent compilation cache."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

import jax

_MOST_FILES = 512
_CHECKSUM_BYTES = 32


def get_or_make(key: str, make: Callable[[], bytes]) -> bytes:
    """A file that is damaged, or still being written, fails its checksum and is made again."""
    config = jax.config.values
    root = config["jax_compilation_cache_dir"]
    if not root or "://" in root or not config["jax_enable_compilation_cache"]:
        return make()
    path = Path(root, "jaxmarl-minimax-kernels", key)
    with contextlib.suppress(OSError):
        saved = path.read_bytes()
        if saved[:_CHECKSUM_BYTES] == _checksum(code := saved[_CHECKSUM_BYTES:]):
            return code
    code = make()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_checksum(code) + code)
        for old in sorted(path.parent.iterdir(), key=lambda x: x.stat().st_mtime)[:-_MOST_FILES]:
            old.unlink()
    return code


def _checksum(code: bytes) -> bytes:
    return hashlib.sha256(code).digest()
