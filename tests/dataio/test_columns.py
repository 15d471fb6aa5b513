"""Which columns and rows are trained on."""

import numpy as np
import pandas as pd
import pytest

from reflowbench.dataio.prepare import prepare
from reflowbench.errors import InputError

N = 240
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(N, 3)), columns=["a", "b", "c"])
TIMES = np.arange(N) // 60

IDS = {
    "n": np.arange(1, N + 1),
    "shuffled": RNG.permutation(3 * N)[:N],
    "patientID": RNG.integers(10**6, 10**7, N),
    "Unnamed: 0": RNG.integers(0, N, N),
    "key": [f"{value:08x}" for value in RNG.integers(0, 2**32, N)],
    "remark": [f"seen by doctor {i}, " * (i % 3) for i in range(N)],
}
KEPT = {
    "Time": RNG.choice([6, 24, 48, 72], N),
    "days": TIMES,
    "n_clusters": RNG.integers(1, 9, N),
    "body_mass_idx": RNG.integers(17, 40, N),
    "price": np.sort(RNG.choice(10**6, N, replace=False)),
    "year": 1780 + np.arange(N),
    "visit": np.arange(N) % 60,
    "label": TIMES,
    "site_id": TIMES,
    "dose": RNG.choice(["ctrl", "10uM"], N),
    "doors": RNG.choice(["2", "3", "4", "5more"], N),
    "zone": RNG.choice(["007", "012", "130"], N),
    "ok": TIMES > 1,
    "never": np.full(N, np.nan),
}


def written(data, **options):
    got = prepare(data, **options)
    return got.codec.frame(got.codec.decode(got.target.train))


@pytest.mark.parametrize("name", IDS)
def test_ids_and_free_text_are_left_out_unless_asked_for(name):
    data = FRAME.assign(**{name: IDS[name]})
    got = prepare(data)
    assert got.codec.names == tuple(FRAME)
    assert any(f"set columns to '*,{name}'" in note for note in got.notes)
    assert "doctor" not in str(got.notes) + str(got.codec.to_dict())
    assert prepare(data, columns=f"*,{name}").codec.names == tuple(data)


@pytest.mark.parametrize("saved", [False, True])
def test_every_other_column_comes_back_with_its_own_values(saved, tmp_path):
    data = pd.DataFrame({"price": KEPT["price"]} | KEPT)
    data.to_csv(tmp_path / "d.csv", index=False)
    back = written(tmp_path / "d.csv" if saved else data)
    assert list(back) == list(data)
    assert set(back.to_csv(index=False).splitlines()) < set(data.to_csv(index=False).splitlines())
    assert back["ok"].dtype == bool


def test_a_table_of_words_or_of_flags_alone(tmp_path):
    rng = np.random.default_rng(0)
    words = pd.DataFrame({f"home {c}": rng.choice([c * 2, c * 3, c * 4], N) for c in "vwxyz"})
    words.to_csv(tmp_path / "d.csv", index=False)
    for data, given in ((words, tmp_path / "d.csv"), (pd.get_dummies(words),) * 2):
        back = written(given)
        assert list(back) == list(data)
        assert set(map(tuple, back.to_numpy())) <= set(map(tuple, data.to_numpy()))


def test_gaps_stay_with_their_kind_of_row():
    kind = np.where(np.arange(N) < 0.045 * N, "rare", "usual")
    back = written(FRAME.assign(kind=kind, b=FRAME["b"].where(kind == "usual")))
    assert back["b"].isna().equals(back["kind"] == "rare")
    assert back["b"].isna().any()


def test_many_rows_with_no_value_are_gaps_and_one_is_litter():
    data = FRAME.assign(dose=KEPT["dose"])
    for empty, kept in ((1, N - 1), (40, N)):
        assert (
            sum(map(len, prepare(data.mask(data.index.to_series() < empty, axis=0)).target)) == kept
        )


def test_kinds_makes_numbers_categories():
    data = FRAME.assign(region=TIMES)
    assert prepare(data).codec.categories == ()
    for got in (prepare(data, kinds="region=class"), prepare(data.astype({"region": "category"}))):
        assert got.codec.categories == ((3, 4),)
    assert set(written(data, kinds="region=class")["region"]) == {0, 1, 2, 3}


def test_very_many_categories_are_refused_with_the_remedy():
    data = pd.DataFrame({"x": np.arange(9000) / 7, "town": [f"t{i % 900}" for i in range(9000)]})
    with pytest.raises(InputError, match=r"town has \d+ categories.*name it in drop"):
        prepare(data)


@pytest.mark.parametrize(("name", "options"), [("patient_id", {}), ("who", {"group": "who"})])
def test_rows_that_share_an_id_stay_in_one_part(name, options):
    rng, patient = np.random.default_rng(0), np.arange(600) % 30
    data = pd.DataFrame({name: patient, "level": patient + rng.random(600) / 3})
    data["day"] = np.arange(600) // 300
    for sides in ({}, {"by": "day", "source_value": 0, "target_value": 1}):
        got = prepare(data, columns="level", space="distances", **options, **sides)
        parts = map(np.vstack, zip(*filter(None, (got.target, got.source)), strict=True))
        patients = [set(got.codec.decode(part).round().ravel()) for part in parts]
        assert sum(map(len, patients)) == 30
        assert len(patients[2]) == 6


def test_between_data_text_is_carried_along_unless_asked_for():
    data = FRAME.assign(fate=KEPT["dose"])
    assert prepare(data, data).codec.names == tuple(FRAME)
    assert prepare(data, data, space="ranks").codec.names == tuple(data)


def test_a_name_in_an_option_may_hold_a_comma():
    data = FRAME.rename(columns={"b": "mass, kg"})
    assert prepare(data, drop="mass, kg").codec.names == ("a", "c")
    assert prepare(data, columns="c,mass, kg").codec.names == ("c", "mass, kg")
    assert prepare(data.round(), kinds="mass, kg=class, a=real").codec.columns[1].labels


def test_a_column_that_only_tells_two_files_apart_is_the_targets_constant():
    got = prepare(FRAME.assign(k=3), FRAME.assign(k=0))
    assert got.source.train.shape == (156, 3)
    assert (got.codec.decode(got.target.train)[:, 3] == 3).all()


def test_a_stray_word_among_zeros_and_ones_is_an_error():
    with pytest.raises(InputError, match=r"row 240 .*column flag: 'yes'"):
        prepare(FRAME.assign(flag=["0", "1"] * 119 + ["0", "yes"]))


def test_columns_and_drop():
    assert prepare(FRAME, columns="c, a").codec.names == ("c", "a")
    assert prepare(FRAME.assign(b=np.nan), drop="b").codec.names == ("a", "c")


@pytest.mark.parametrize("value", [3, 3.0, "3", "3.0"])
@pytest.mark.parametrize("dtype", [int, float, str])
def test_by_picks_rows(value, dtype):
    data = FRAME.assign(step=TIMES.astype(dtype))
    data.loc[70, "a"] = np.nan  # in a row that is not picked
    got = prepare(data, by="step", target_value=value, source_value=0)
    for rows, parts in [
        (FRAME[180:], got.target),
        (FRAME[:60], got.source),
    ]:
        restored = got.codec.decode(np.vstack(parts))
        np.testing.assert_allclose(np.sort(restored, axis=0), np.sort(rows, axis=0), atol=1e-6)


def test_source_columns_are_matched_by_name_or_else_by_position():
    for source in (FRAME[["c", "a", "b"]], FRAME.to_numpy()):
        got = prepare(FRAME, source)
        np.testing.assert_array_equal(got.source.train, got.target.train)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "step", "target_value": 7}, "no row has step = 7.*holds 0, 1, 2, 3"),
        ({"by": "step", "source_value": 1}, "by needs target-value.*holds 0, 1, 2, 3"),
        ({"by": "stp", "target_value": 1}, "Did you mean step"),
        ({"by": "step", "target_value": 1, "source_value": "1.0"}, "the same rows"),
        ({"by": "step", "target_value": 1, "columns": "a,step"}, "cannot also be in columns"),
        ({"source_value": 1}, "need by"),
        ({"columns": "a,z"}, "in columns: 'z'"),
        ({"drop": "z"}, "in drop: 'z'"),
        ({"drop": "a,b,c,step"}, "no column to use"),
        ({"source": FRAME.rename(columns={"c": "z"})}, "target DataFrame has c.*source .* has z"),
        ({"source": np.ones((30, 2, 2))}, r"shape \(4,\).*\(2, 2\)"),
        ({"heldout": 1}, "between 0 and 1"),
        ({"heldout": 0.01}, "at least 750"),
        ({"group": "stp"}, "in group: 'stp'"),
        ({"kinds": "a=integer"}, "Unknown kind 'integer'"),
        ({"kinds": "z=real"}, "column in kinds: 'z'"),
        ({"kinds": "real"}, "kinds is written as"),
        ({"condition": "stp"}, "in condition: 'stp'. Did you mean step"),
        ({"condition": np.arange(5)}, "has 5 rows, but .* has 240"),
        ({"condition": [f"cell {i}" for i in range(N)]}, "as an ID has"),
        ({"condition": "a", "columns": "a,b"}, "cannot also be in columns"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        prepare(FRAME.assign(step=TIMES), **options)
