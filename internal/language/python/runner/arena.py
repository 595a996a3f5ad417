"""The worker's side of the protocol that package arena defines."""

from __future__ import annotations

import mmap
import os
from collections.abc import Callable

from problem import Complaint

LOAD, CALL, PREPARE, COPY_IN, PROBE, COPY_OUT, CONSTRUCT, COMPUTE_EXPECTED = range(1, 9)
HEADER_SIZE, CHUNK_SIZE, MAX_CHUNKS = 4096, 64, 16
# Words of the header, then byte offsets.
TOKEN, OP, CALLS, CASE, STAGED, MIRROR, POISON, CHUNK_COUNT = range(8)
DONE, NOTE, SLOTS = 16, 17, 32
SEED_AT, CHUNKS_AT, PATCHES_AT, REPLY_AT = 64, 1280, 1536, 3072
STARTED = 1


class Arena:
    def __init__(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDWR)
        self.data = mmap.mmap(descriptor, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        os.close(descriptor)
        self.words = memoryview(self.data)[:HEADER_SIZE].cast("Q")

    def seed(self) -> bytes:
        return self.data[SEED_AT : SEED_AT + 32]

    def slot(self, arg: int) -> tuple[int, int]:
        """The offset of an argument's first call, and its stride."""
        return self.words[SLOTS + 2 * arg], self.words[SLOTS + 2 * arg + 1]

    def serve(self, handlers: dict[int, Callable[[], object]]) -> None:
        words, served = self.words, 0
        words[DONE] = STARTED
        while True:
            while words[TOKEN] == served:
                pass
            served = words[TOKEN]
            try:
                handlers[words[OP]]()
            except Mismatch as mismatch:
                note = str(mismatch).encode()[: HEADER_SIZE - REPLY_AT]
                self.data[REPLY_AT : REPLY_AT + len(note)] = note
                words[NOTE] = len(note)
            words[DONE] = served


class Mismatch(Complaint):
    """An answer of the wrong form. The worker reports it and lives on."""
