"""Write and read the file, and refuse one that this version cannot understand."""

from pathlib import Path

import xarray as xr

from gmle_ppl import __version__
from gmle_ppl.comparison.compare import Comparison
from gmle_ppl.comparison.contrast import Contrast
from gmle_ppl.comparison.result import Result
from gmle_ppl.atomic import FilePath, write_atomically
from gmle_ppl.saving.results import result_from_groups, result_to_groups

FORMAT_VERSION = 1

_FORMAT = "gmle_ppl result"
# Compression has a fixed cost of a few kilobytes a variable, and gains little on random draws.
_LEAST_COMPRESSED_BYTES = 4096
_COMPRESSED = {"zlib": True, "complevel": 1, "shuffle": True}


def save(result: Result, path: FilePath) -> None:
    """Write a result of `compare` or `contrast` to one netCDF file, all at once or not at all."""
    groups = result_to_groups(result)
    groups["/"].attrs.update(format=_FORMAT, format_version=FORMAT_VERSION, version=__version__)
    encoding = {
        group: {
            name: _COMPRESSED
            for name, values in dataset.data_vars.items()
            if values.nbytes >= _LEAST_COMPRESSED_BYTES and "draw" not in values.dims
        }
        for group, dataset in groups.items()
    }
    tree = xr.DataTree.from_dict({name: group.drop_encoding() for name, group in groups.items()})
    write_atomically(path, tree.to_netcdf(engine="h5netcdf", encoding=encoding))


def load(path: FilePath) -> Comparison | Contrast:
    """Read a result that ``result.save`` wrote. Nothing is refitted, and no code in it is run.

    Parameters
    ----------
    path
        The netCDF file.

    Returns
    -------
    Comparison or Contrast
        With its data, fits, trace and domains.

    Raises
    ------
    ValueError
        If the file is not a saved result, is damaged, or has a newer format.
    """
    content = Path(path).read_bytes()
    try:
        opened = xr.open_groups(content, engine="h5netcdf", phony_dims="sort")
        groups = {name: group.load() for name, group in opened.items()}
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ValueError(f"{path} is not a saved result, or is damaged: {error}") from error
    groups["/"].close()
    attrs = groups["/"].attrs
    if str(attrs.get("format")) != _FORMAT:
        raise ValueError(f"{path} is not a saved result: result.save did not write it")
    if attrs.get("format_version") != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {attrs.get('format_version')}, from gmle_ppl "
            f"{attrs.get('version')}. This is gmle_ppl {__version__}, which reads version "
            f"{FORMAT_VERSION}; upgrade to open it"
        )
    try:
        return result_from_groups(groups)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error
