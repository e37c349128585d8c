import os
from pathlib import Path

import pytest

from tests.support import ROOT, skip_unavailable


@pytest.fixture(scope="session")
def real_data():
    """The directory of public recordings."""
    directory = Path(os.environ.get("KINETAB_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        skip_unavailable(f"needs the real recordings in {directory}; set KINETAB_DATA to their directory")
    return directory
