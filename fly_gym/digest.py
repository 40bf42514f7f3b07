"""Content hashes."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """SHA-256 of arrays (type, shape and bytes) and JSON values. Checkpoints store these, so it must never change."""
    sha = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            sha.update(f"{part.dtype.str}{part.shape}".encode())
            sha.update(np.ascontiguousarray(part).ravel().view(np.uint8).data)
        else:
            sha.update(json.dumps(part, sort_keys=True).encode())
    return sha.hexdigest()
