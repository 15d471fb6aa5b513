import runpy
from pathlib import Path

import pytest

import reflowbench as rb

Study = runpy.run_path(str(Path(__file__).with_name("synthetic.py")))["Study"]


@pytest.fixture
def study():
    return Study()


@pytest.fixture
def said(study, tmp_path):
    """The study's verdict for so many calls of the network."""
    return lambda nfe=1: rb.verdict(str(study.write(tmp_path))).set_index("nfe").loc[nfe]
