"""The plots, whose public names are in `gmle_ppl.plots`."""
