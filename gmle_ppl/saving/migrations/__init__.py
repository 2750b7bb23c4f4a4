"""Open files of formats 1 and 2. Their numbers stay as they were, and nothing is refitted."""
