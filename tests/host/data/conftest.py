import pytest

from kinetab.errors import KinetabError


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text or bytes to a file under the test's directory and returns its path."""

    def write_content(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
def get_remedies():
    """A function that calls `action`, expects an error, and returns the options that its message proposes."""

    def collect_remedies(action, match):
        with pytest.raises(KinetabError, match=match) as error:
            action()
        return [{each.name: each.value} for each in error.value.message.parameters if each.value is not None]

    return collect_remedies
