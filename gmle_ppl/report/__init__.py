"""Text, plots and the HTML page. Nothing here computes an estimate."""
