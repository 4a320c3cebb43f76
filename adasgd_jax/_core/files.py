"""Writes files so that a crash or a full disk leaves the old one whole."""

import contextlib
import os
import tempfile
import uuid
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def make_writable_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"cannot write to the folder {folder}: {error.strerror}") from error


def require_writable_folder(folder: Path) -> None:
    """Raises unless `folder` can be made and written, and leaves nothing behind."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    make_writable_folder(folder)
    for path in missing:
        with contextlib.suppress(OSError):
            path.rmdir()
