"""Find damage before HDF5 reads a file: damage can mislead that library, hang it or crash it."""

import subprocess
import sys
from hashlib import sha256

_MARK = b"\ngmle_ppl sha256 "
_SEAL_BYTES = len(_MARK) + 64
_HDF5 = b"\x89HDF\r\n\x1a\n"

SECONDS_A_PART = 10.0
"""How long a trial read may spend on one group or variable."""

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


def sealed(content: bytes) -> bytes:
    """Append a checksum. HDF5 ignores whatever follows the end that its header names."""
    return content + _MARK + _digest(content)


def _digest(content: bytes) -> bytes:
    return sha256(content).hexdigest().encode()


def check_intact(content: bytes) -> bool:
    """Raise ``ValueError`` unless a file is safe to parse, and return whether it is sealed."""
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
