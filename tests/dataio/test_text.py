"""Text files as people save them give the clean file's numbers, or a message that says why not."""

import numpy as np
import pandas as pd
import pytest

from reflowbench.dataio import table
from reflowbench.dataio.prepare import prepare
from reflowbench.dataio.read import read
from reflowbench.errors import InputError

DATA = np.random.default_rng(0).normal(size=(60, 3)).dot(np.diag([1, 1000, 1])).round(5)
FRAME = pd.DataFrame(DATA, columns=["a", "b", "c"])
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        path = tmp_path / "cells.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return prepare(path, **options)

    return load


def assert_reads_as(got, data):
    expected = prepare(data, space="ranks" if "ranks" in got.codec.units else "distances")
    for part, clean in zip(got.target, expected.target, strict=True):
        np.testing.assert_array_equal(part, clean)
    np.testing.assert_array_equal(got.codec.decode(part), expected.codec.decode(part))


def with_summaries(*labels, named=True):
    statistics = {"Total": FRAME.sum(), "Mean": FRAME.mean(), "SD": FRAME.std(), "Max": FRAME.max()}
    below = pd.DataFrame({label: statistics[label].round(3) for label in labels}).T
    return pd.concat([FRAME, below]).to_csv(index=named, lineterminator="\n")


def with_line(number, line, text=CLEAN):
    lines = text.splitlines()
    lines[number - 1] = line
    return "\n".join(lines)


SAVED_AS = {
    "title": "My cells\n\n" + CLEAN,
    "padded title": "My cells,,\nRows:,40,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "numpy header": "# " + CLEAN,
    "numpy header, spaces": "# " + CLEAN.replace(",", " "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": "a,b,c\n" + BODY.replace("\n", ",\n"),
    "empty rows": CLEAN.replace("\n", "\n,,\n  \n", 3) + ",,\n",
    "R row names": "a,b,c\n" + FRAME.to_csv(header=False),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "unicode minus": CLEAN.replace("-", "−"),
    "title with commas": "Run 3, plate 2, March\n" + CLEAN,
    "units": "a,b,c\ncm,kg,s\n" + BODY,
    "title and units": "Run 3, plate 2, March\na,b,c\n(cm),(kg per day),\n" + BODY,
    "repeated header": CLEAN.replace("\n", "\na,b,c\n", 1),
    "footnote": CLEAN + "\nSource: our laboratory\n",
    "fixed width": FRAME.to_string(index=False, float_format="%.5f".__mod__),
    "fixed width with an index": FRAME.to_string(float_format="%.5f".__mod__),
    "total and mean": with_summaries("Total", "Mean"),
    "mean and sd": with_summaries("Mean", "SD"),
    "mean and max": with_summaries("Mean", "Max"),
    "bare total": with_summaries("Total", named=False),
    "bare mean and sd": with_summaries("Mean", "SD", named=False),
    "total in place of a number": CLEAN + "Total,{b},{c}".format(**FRAME.sum()),
    "missing rows": CLEAN + "NA,NA,NA\n,?,#N/A\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_saved_forms_give_the_same_numbers(load, form):
    got = load(SAVED_AS[form])
    assert got.codec.names == ("a", "b", "c")
    assert_reads_as(got, DATA)


@pytest.mark.parametrize("seed", range(30))
def test_any_mix_of_habits_gives_the_same_numbers(load, seed):
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    n, d = rng.integers(50, 300), rng.integers(2, 7)
    data = rng.normal(size=(n, d)) * 10.0 ** rng.integers(-8, 8, d)
    index = one_of(np.arange(n), rng.permutation(n), rng.choice(50 * n, n, replace=False))
    frame = pd.DataFrame(data, index, one_of(None, [f"gene {j}" for j in range(d)]))
    if one_of(True, False):
        frame["kind"] = [f"cell {i}, naive" for i in range(n)]
    delimiter, decimal = one_of(",.", ";,", ";.", "\t.", "\t,")
    newline = one_of("\n", "\r\n", "\n\n")
    text = frame.to_csv(
        sep=delimiter,
        decimal=decimal,
        header=one_of(True, False),
        index=one_of(True, False),
        lineterminator=newline,
    )
    assert_reads_as(load(one_of("", "\ufeff") + one_of("", "My cells" + newline) + text), data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_encodings(load, encoding):
    got = load(("size µm,Größe,°C\n" + BODY).encode(encoding))
    assert got.codec.names == ("size µm", "Größe", "°C")
    assert_reads_as(got, DATA)


@pytest.mark.parametrize("name", ["d.data", "d.csv.gz", "d.csv.bz2", "d.csv.xz", "d.xlsx"])
def test_other_endings(tmp_path, name):
    (FRAME.to_excel if name == "d.xlsx" else FRAME.to_csv)(tmp_path / name)
    assert_reads_as(prepare(str(tmp_path / name)), DATA)


def test_fixed_width_is_what_loadtxt_reads(tmp_path):
    np.savetxt(tmp_path / "d.txt", DATA, fmt="%9.3f")
    assert_reads_as(prepare(tmp_path / "d.txt"), np.loadtxt(tmp_path / "d.txt"))


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("total and mean", "2 row(s) of totals or other summaries, from line 62"),
        ("units", "1 row(s) with no number, from line 2"),
        ("missing rows", "2 row(s) with no value, from line 62"),
    ],
)
def test_rows_that_are_left_out_are_counted(load, form, note):
    assert any(note in line for line in load(SAVED_AS[form]).notes)


def test_a_last_row_named_max_is_data(load):
    names = [f"person {i}" for i in range(59)] + ["Max"]
    assert_reads_as(load(FRAME.assign(name=names).to_csv(index=False)), DATA)


def test_one_column_with_decimal_commas_needs_the_delimiter(load):
    text = FRAME[["a"]].to_csv(index=False, sep=";", decimal=",")
    with pytest.raises(InputError, match="Set delimiter"):
        load(text)
    assert_reads_as(load(text, delimiter=";"), DATA[:, 0])


def test_a_header_of_wavelengths_needs_the_option(load):
    text = "400,410,420\n" + BODY
    with pytest.raises(InputError, match=r"line 1.*Set header"):
        load(text)
    assert load(text, header=True).codec.names == ("400", "410", "420")
    assert_reads_as(load(text, header=False), np.vstack([[400, 410, 420], DATA]))


def test_a_first_row_of_zeros_is_data(load):
    assert_reads_as(load("0,0,0\n" + BODY), np.vstack([[0, 0, 0], DATA]))


@pytest.mark.parametrize("mark", ".,")
def test_a_mark_that_may_group_thousands_needs_the_option(load, mark):
    text = "a;b\n" + "".join(f"{i}{mark}125;{i + 7}{mark}500\n" for i in range(1, 60))
    with pytest.raises(InputError, match=r"line 2.*decimals or thousands"):
        load(text)
    data = np.arange(1, 60)[:, None] + [0.125, 7.5]
    assert_reads_as(load(text, decimal=mark), data)


REFUSED = {
    "line 7, column b: 'oops'": with_line(7, "1.5,oops,2.5"),
    "line 10, column b: 'oops'": "Title\n\n" + with_line(7, "\n1.5,oops,2.5"),
    "line 3, column a: 'inf'": with_line(3, "inf,1.5,2.5"),
    "line 1 holds numbers, but 'oops' in column c2": with_line(1, "1.5,oops,2.5", BODY),
    "line 1 holds numbers that may be names": "1,2,3,4,5\n" + "7,0,3,3,9\n" * 30,
    "line 1 has 2 cells": with_line(1, "1.5,2.5", BODY),
    "line 9 has 4 cells": with_line(9, "1,5,2.5,3.5"),
    "line 1 has 2 names for 3 columns": with_line(1, "a,b"),
    "line 2, column c: '.* kg'": "a,b,c\n" + BODY.replace("\n", " kg\n"),
    "line 4, column a: '1.234'": with_line(
        4, "1.234;1;2", FRAME.to_csv(index=False, sep=";", decimal=",")
    ),
    "line 3, column t: a quote opens": FRAME.assign(t="x")
    .to_csv(index=False)
    .replace(",x", ',"x', 3)
    .replace('"', "", 1),
    "several columns named 'a'": with_line(1, "a,b,a"),
    "too few rows: it is empty": "a,b,c\n",
    "too few rows: 5, and at least 50": "\n".join(CLEAN.splitlines()[:6]),
    "not text": bytes(range(256)) * 9,
}


@pytest.mark.parametrize("message", REFUSED)
def test_faults_are_named(load, message):
    with pytest.raises(InputError, match=rf"cells\.csv.*{message}"):
        load(REFUSED[message])


def test_a_file_past_the_limit_is_refused_from_its_first_lines(load, monkeypatch):
    monkeypatch.setattr(table, "MAX_VALUES", 5000)
    with pytest.raises(InputError, match=r"about 1[78],... values.*limit is 5,000"):
        load(BODY * 100 + "1,2\n")


def test_a_column_is_wordless_only_if_its_cells_are_numbers_and_gaps(tmp_path):
    cells = {"gaps": [" NA", "", "?"], "word": ["NA", "", "n.d."], "infinite": ["inf", "", "1"]}
    frame = pd.concat([FRAME.set_axis([*cells], axis=1), pd.DataFrame(cells)])
    frame.assign(full=1.5).to_csv(path := tmp_path / "cells.csv", index=False)
    assert read(path, "target").wordless == {0, 3}
    numbers = pd.DataFrame({"gaps": [1, np.nan], "infinite": [1, np.inf], "word": ["1", "a"]})
    assert read(numbers, "target").wordless == {0}
