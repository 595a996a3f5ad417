"""What is raised when a candidate gets no verdict. None of it is the candidate's fault, so none should become a reward."""

from __future__ import annotations

from .record import Record


class Error(Exception):
    """The record, if there is one, has the verdict `error`."""

    def __init__(self, message: str, hint: str = "", record: Record | None = None) -> None:
        super().__init__(message, hint, record)  # so that it can be pickled, as between a trainer's processes
        self.message, self.hint, self.record = message, hint, record

    def __str__(self) -> str:
        return f"{self.message}\n  fix: {self.hint}" if self.hint else self.message


class RequestError(Error):
    """The address, the token, the spec or its reference is at fault. Sending it again will not help."""


class HostError(Error):
    """The server or its host failed, and went on failing while the client tried again."""
