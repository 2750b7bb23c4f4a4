"""Open files of formats 1 and 2. Their numbers stay as they were, and nothing is refitted."""

from gmle_ppl.saving.migrations.files import from_format_1, from_format_2

__all__ = ["from_format_1", "from_format_2"]
