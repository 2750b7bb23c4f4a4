"""The ``gmle-ppl`` command. Each command imports what it needs, so that ``--help`` is quick."""

from gmle_ppl.cli.commands import main

__all__ = ["main"]
