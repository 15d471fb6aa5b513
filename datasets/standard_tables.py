"""The tables that papers on synthetic data compare on, in the split of TabSyn (Zhang et al.)."""

import gzip
import hashlib
import io
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Literal

import pandas as pd

from reflowbench.dataio.prepare import Prepared, prepare
from reflowbench.datasets._prepared import PreparedData
from reflowbench.datasets._published import Published
from reflowbench.errors import InputError

MIRROR = (
    "https://raw.githubusercontent.com/fangliancheng/TabGEN-ICL/"
    "9ce92002de44cfd940987ca80ebb1f9bf65665ff/data"
)


class _Table(Published, PreparedData):  # type: ignore[misc]
    """The published training rows, split like any file. `checksums` names them first."""

    codes: ClassVar[tuple[str, ...]] = ()
    """The categories that are written as numbers."""

    def rows(self, part: Literal["train", "test"]) -> pd.DataFrame:
        """The published rows. No study sees those of the test."""
        name, checksum = list(self.checksums.items())[part == "test"]
        copy = f"{self.name}{'_test' * (part == 'test')}.csv"
        with self.files() as folder:
            names = (copy, f"{self.name}/{name}", name)
            path = self.find(folder, *(x + ending for x in names for ending in ("", ".gz")))
            content = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())
            if hashlib.md5(content).hexdigest() != checksum:
                raise InputError(
                    f"{path} is not the published {name} of {self.name}: its checksum differs. "
                    "Any other table can be read by file(target=...)."
                )
            return self.parse(content).astype(dict.fromkeys(self.codes, "category"))

    def parse(self, content: bytes) -> pd.DataFrame:
        return pd.read_csv(io.BytesIO(content))

    @cached_property
    def prepared(self) -> Prepared:
        return prepare(self.rows("train"))


class Shoppers(_Table):
    """Noise to 11,097 visits to a web shop: 10 numbers and 8 categories (Sakar and Kastro)."""

    address: ClassVar[str] = f"{MIRROR}/shoppers/"
    checksums: ClassVar[Mapping[str, str]] = {
        "train.csv": "e6d5f84cff16849453a7d22a38664382",
        "test.csv": "76bdbdc2e5910353cb8d0317330f979b",
    }
    codes: ClassVar[tuple[str, ...]] = ("OperatingSystems", "Browser", "Region", "TrafficType")


class Magic(_Table):
    """Noise to 17,117 showers seen by a gamma-ray telescope: 10 numbers and a class (Bock)."""

    address: ClassVar[str] = f"{MIRROR}/magic/"
    checksums: ClassVar[Mapping[str, str]] = {
        "train.csv": "02b5c78047e74adccc052f5d7dbc7bc7",
        "test.csv": "32f0550352b67e59075fe0ee2b0c4118",
    }


class Adult(_Table):
    """Noise to 32,561 census records: 6 numbers and 9 categories (Becker and Kohavi)."""

    address: ClassVar[str] = "https://archive.ics.uci.edu/ml/machine-learning-databases/adult/"
    checksums: ClassVar[Mapping[str, str]] = {
        "adult.data": "5d7c39d7b8804f071cdd1f2a7c460872",
        "adult.test": "35238206dfdf7f1fe215bbb874adecdc",
    }

    def parse(self, content: bytes) -> pd.DataFrame:
        names = [
            *("age", "workclass", "fnlwgt", "education", "education_num", "marital_status"),
            *("occupation", "relationship", "race", "sex", "capital_gain", "capital_loss"),
            *("hours_per_week", "native_country", "income"),
        ]
        rows = pd.read_csv(io.BytesIO(content), names=names, skipinitialspace=True, comment="|")
        # The test file ends each row with a full stop.
        return rows.assign(income=rows["income"].str.removesuffix("."))
