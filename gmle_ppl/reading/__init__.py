"""Files and data frames in, checked counts out. `gmle_ppl.readers` makes samples of them."""
