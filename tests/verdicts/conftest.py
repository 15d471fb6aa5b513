import runpy
from pathlib import Path

import pytest

Study = runpy.run_path(str(Path(__file__).with_name("synthetic.py")))["Study"]


@pytest.fixture
def study():
    return Study()
