"""A disk cache for kernels that survives damage, concurrent writers and edited callees.

Numba's own cache watches one source file, raises on a damaged entry, and shares an index file
that two processes can overwrite. Here each signature has its own checksummed file, named after
everything that shaped the machine code. The folder is the one Numba would choose.
"""

import contextlib
import hashlib
import logging
import os
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
).hexdigest()[:12]


class KernelCache(caching.NullCache):
    """Loads and saves one kernel's machine code. Any failure means compiling again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _locate(self, signature: Any, codegen: Any) -> tuple[Any, Path]:
        store = caching.CompileResultCacheImpl(self._function)  # raises if nowhere is writable
        shaped_by = (signature, codegen.magic_tuple(), numba.__version__, llvmlite.__version__)
        variant = hashlib.sha256(repr(shaped_by).encode()).hexdigest()[:24]
        name = f"{store.filename_base}.{variant}.{_SOURCES}.kernel"
        return store, Path(store.locator.get_cache_path(), name)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(Exception):
            store, path = self._locate(sig, target_context.codegen())
            content = path.read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return store.rebuild(target_context, pickle.loads(payload))
        logging.getLogger("nearkin").info("Compiling for this processor. Later runs will not wait.")
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            store, path = self._locate(sig, cres.codegen)
            payload = serialize.dumps(store.reduce(cres))
            draft = path.with_name(f"{uuid.uuid4().hex}.{_SOURCES}.kernel")
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)
            function = store.filename_base.rpartition("-")[0]  # less its line, which may have moved
            for other in path.parent.glob(f"{function}-*.kernel"):
                if _SOURCES not in other.name:
                    other.unlink()
