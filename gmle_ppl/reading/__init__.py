"""Files and data frames in, checked strata out."""

from gmle_ppl.reading.readers import read_strata, tally_respondents

__all__ = ["read_strata", "tally_respondents"]
