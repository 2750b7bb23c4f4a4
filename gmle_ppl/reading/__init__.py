"""Files and data frames in, checked strata out."""

from gmle_ppl.reading.readers import read_strata

__all__ = ["read_strata"]
