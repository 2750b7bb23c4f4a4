"""Write and read the file, and refuse one that this version cannot understand."""

from pathlib import Path
from typing import Any

from gmle_ppl._version import __version__
from gmle_ppl.atomic import FilePath, check_writable, write_atomically
from gmle_ppl.comparison.contrast import Contrast
from gmle_ppl.comparison.result import Comparison
from gmle_ppl.saving.damage import check_intact, sealed
from gmle_ppl.saving.format_1.migration import migrate
from gmle_ppl.saving.netcdf import decode, open_netcdf, to_netcdf
from gmle_ppl.saving.results import Classes, result_from_groups, result_to_groups

FORMAT_VERSION = 2

_FORMAT = "gmle_ppl result"
_READING_ERRORS = (OSError, RuntimeError, LookupError, TypeError, ValueError)


def save(result: Comparison, path: FilePath) -> None:
    """Write a result of `compare` or `contrast` to one netCDF file, all at once or not at all."""
    check_writable(path)
    groups = result_to_groups(result)
    groups["/"].attrs.update(format=_FORMAT, format_version=FORMAT_VERSION, version=__version__)
    write_atomically(path, sealed(to_netcdf(groups)))


def load(path: FilePath, *, comparison: type[Comparison], contrast: type[Contrast]) -> Any:
    """Read what `save` wrote, in this format or an earlier one, as one of the given classes."""
    content = Path(path).read_bytes()
    try:
        is_sealed = check_intact(content)
        groups = open_netcdf(content)
    except _READING_ERRORS as error:
        raise ValueError(f"{path} is not a saved result, or is damaged: {error}") from error
    attrs, classes = groups["/"].attrs, Classes(comparison, contrast)
    if str(attrs.get("format")) != _FORMAT:
        raise ValueError(f"{path} is not a saved result: result.save did not write it")
    version = str(attrs.get("format_version"))
    if version != "1" and not is_sealed:
        raise ValueError(f"{path} is damaged, or another program changed it: it has no checksum")
    if version not in ("1", str(FORMAT_VERSION)):
        raise ValueError(
            f"{path} has format version {version}, from gmle_ppl {attrs.get('version')}. This is "
            f"gmle_ppl {__version__}, which reads up to {FORMAT_VERSION}; upgrade to open it"
        )
    try:
        if version == "1":
            return migrate(groups, classes)
        return result_from_groups({name: decode(group) for name, group in groups.items()}, classes)
    except _READING_ERRORS as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error
