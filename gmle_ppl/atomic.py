"""Replace a file all at once, or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

type FilePath = str | os.PathLike[str]


def check_writable(path: FilePath) -> Path:
    """Return the file that `path` names, after refusing one that cannot be written."""
    with _draft_beside(path) as (target, _):
        return target


def write_atomically(path: FilePath, content: bytes | bytearray | memoryview) -> None:
    """Write `content` beside `path`, then rename it into place."""
    with _draft_beside(path) as (target, draft):
        if target.exists():
            shutil.copymode(target, draft)
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)


@contextmanager
def _draft_beside(path: FilePath) -> Iterator[tuple[Path, Path]]:
    """Yield the file that `path` names, and a new empty one in its folder."""
    # Resolving makes a symbolic link keep pointing at the new content.
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not an ordinary file")
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError(f"cannot write {path}: the file is read-only")
    # Whatever `tempfile` makes is private to its owner. This gets the folder's usual rights.
    draft = target.with_name(f".gmle-ppl-{token_hex(8)}")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror} in {target.parent}") from error
    try:
        yield target, draft
    finally:
        draft.unlink(missing_ok=True)
