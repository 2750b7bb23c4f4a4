import pytest


@pytest.fixture
def saved(tmp_path):
    """Save text as a file and return its path."""

    def save(text, name="counts.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return save
