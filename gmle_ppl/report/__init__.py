"""Text, plots and the HTML page. The page only lays out what `comparison.findings` hands it."""
