"""Files and data frames in, checked samples out. The public functions are in `readers`."""
