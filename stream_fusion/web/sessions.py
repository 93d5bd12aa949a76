"""Stores the browsers' open sessions, as one empty file each.

A cookie counts only while its file exists. So sign-out holds across restarts, and losing the folder
ends sessions instead of bringing ended ones back.
"""

import os
import secrets
import time
from hashlib import sha256
from pathlib import Path

SESSION_SECONDS = 12 * 3600


class Sessions:
    """Opens, checks and ends the sessions in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def open(self, token_digest: bytes) -> str:
        """Open a session and return its cookie value, which is an expiry time and a secret.

        The files of expired sessions are deleted on the way.
        """
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for file in self._folder.glob("*.*"):
            if _has_expired(file.name):
                file.unlink(missing_ok=True)
        session = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_urlsafe(24)}"
        self._file(session, token_digest).touch(0o600)
        return session

    def is_open(self, session: str, token_digest: bytes) -> bool:
        """Return whether the session was opened with this token, and has not expired or ended.

        The token is part of the file's name, so a session ends when its token is changed.
        """
        return not _has_expired(session) and self._file(session, token_digest).exists()

    def end(self, session: str, token_digest: bytes) -> None:
        """Delete a session's file durably, if the session is open."""
        if not self.is_open(session, token_digest):
            return
        self._file(session, token_digest).unlink(missing_ok=True)
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)  # Otherwise a power cut could bring the file back.
        finally:
            os.close(folder)

    def _file(self, session: str, token_digest: bytes) -> Path:
        """Return the path of a session's file.

        The name is a digest, so that a reader of the folder cannot make a cookie from it.
        """
        digest = sha256(token_digest + session.encode()).hexdigest()
        return self._folder / f"{session.partition('.')[0]}.{digest}"


def _has_expired(session: str) -> bool:
    """Return whether a cookie value or file name starts with a past or invalid expiry time."""
    expiry = session.partition(".")[0]
    is_time = expiry.isascii() and expiry.isdigit() and len(expiry) <= 12
    return not is_time or int(expiry) <= time.time()
