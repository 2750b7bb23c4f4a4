"""Run the command as ``python -m gmle_ppl``."""

from gmle_ppl.cli import main

if __name__ == "__main__":
    main(prog_name="gmle-ppl")
