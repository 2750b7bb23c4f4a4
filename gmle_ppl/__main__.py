"""Run the command as ``python -m gmle_ppl``."""

from gmle_ppl.cli import main

main(prog_name="gmle-ppl")
