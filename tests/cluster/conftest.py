import shutil
from pathlib import Path

import pytest


@pytest.fixture
def project(tmp_path):
    """A user's folder, with an environment of their own that is on no import path."""
    folder = tmp_path / "project"
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("fated.py"), folder)
    return folder
