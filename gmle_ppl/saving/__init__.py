"""Results in one netCDF file. docs/saving.md describes the format."""

from gmle_ppl.saving.file import FORMAT_VERSION, load, save

__all__ = ["FORMAT_VERSION", "load", "save"]
