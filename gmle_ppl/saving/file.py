"""Write and read the file, and refuse one that is damaged or that this version cannot read."""

import subprocess
import sys
from hashlib import sha256
from pathlib import Path
from typing import Any

from gmle_ppl._version import __version__
from gmle_ppl.atomic import FilePath, check_writable, write_atomically
from gmle_ppl.saving.migrations.files import from_format_1, from_format_2
from gmle_ppl.saving.netcdf import decode, open_netcdf, to_netcdf
from gmle_ppl.saving.results import result_from_groups, result_to_groups

FORMAT_VERSION = 3

SECONDS_A_PART = 10.0
"""How long a trial read may spend on one group or variable."""

_FORMAT = "gmle_ppl result"
_READING_ERRORS = (OSError, RuntimeError, LookupError, TypeError, ValueError)
_MARK = b"\ngmle_ppl sha256 "
_SEAL_BYTES = len(_MARK) + 64
_HDF5 = b"\x89HDF\r\n\x1a\n"

# The watchdog of faulthandler ends the process even while HDF5 is in an endless loop.
_TRIAL_READ = """
import faulthandler, io, sys, h5py

def read(name, part):
    faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
    dict(part.attrs)
    if isinstance(part, h5py.Dataset):
        part[()]

content = io.BytesIO(sys.stdin.buffer.read())
print("reading", flush=True)
faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
with h5py.File(content) as file:
    read("/", file)
    file.visititems(read)
"""


def save(result: Any, path: FilePath) -> None:
    """Write a result of `compare` or `contrast` to one netCDF file, all at once or not at all."""
    check_writable(path)
    groups = result_to_groups(result)
    groups["/"].attrs.update(format=_FORMAT, format_version=FORMAT_VERSION, version=__version__)
    content = to_netcdf(groups)
    # HDF5 ignores whatever follows the end that its header names.
    write_atomically(path, content + _MARK + _digest(content))


def load(path: FilePath) -> Any:
    """Read what `save` wrote, in any format."""
    content = Path(path).read_bytes()
    try:
        sealed = _check_intact(content)
        groups = open_netcdf(content)
    except _READING_ERRORS as error:
        raise ValueError(f"{path} is not a saved result, or is damaged: {error}") from error
    attrs = groups["/"].attrs
    if str(attrs.get("format")) != _FORMAT:
        raise ValueError(f"{path} is not a saved result: result.save did not write it")
    version = str(attrs.get("format_version"))
    if version != "1" and not sealed:
        raise ValueError(f"{path} is damaged, or another program changed it: it has no checksum")
    if version not in ("1", "2", str(FORMAT_VERSION)):
        raise ValueError(
            f"{path} has format version {version}, from gmle_ppl {attrs.get('version')}. This is "
            f"gmle_ppl {__version__}, which reads up to {FORMAT_VERSION}; upgrade to open it"
        )
    try:
        if version in ("1", "2"):
            return (from_format_1 if version == "1" else from_format_2)(groups)
        return result_from_groups({name: decode(group) for name, group in groups.items()})
    except _READING_ERRORS as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def _digest(content: bytes) -> bytes:
    return sha256(content).hexdigest().encode()


def _check_intact(content: bytes) -> bool:
    """Find damage, which can hang or crash HDF5, and return whether the file has a checksum."""
    seal, digest = content[-_SEAL_BYTES:], _digest(content[:-_SEAL_BYTES])
    if seal == _MARK + digest:
        return True
    if seal.startswith(_MARK) or seal.endswith(digest):
        raise ValueError("its checksum does not match")
    if not content.startswith(_HDF5):
        raise ValueError("it is not a netCDF-4 file")
    # Format 1 has no checksum, so a process that can be lost reads it first.
    command = [sys.executable, "-P", "-c", _TRIAL_READ, str(SECONDS_A_PART)]
    trial = subprocess.run(command, input=content, capture_output=True)
    if not trial.stdout:
        raise RuntimeError(f"could not start a trial read: {trial.stderr.decode(errors='replace')}")
    if trial.returncode:
        raise ValueError("a trial read of it failed")
    return False
