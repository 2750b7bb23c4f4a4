"""Replace a file all at once, or not at all."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

type FilePath = str | os.PathLike[str]


def check_writable(path: FilePath) -> Path:
    """Return the file that `path` names, after refusing one that a rename must not replace."""
    # Resolving makes a symbolic link keep pointing at the new content.
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not an ordinary file")
    return target


def write_atomically(path: FilePath, content: bytes | memoryview) -> None:
    """Write `content` beside `path`, then rename it into place."""
    target = check_writable(path)
    # A file in a private folder gets the usual permissions; a temporary file would not.
    with TemporaryDirectory(dir=target.parent, prefix=".gmle-ppl-") as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
