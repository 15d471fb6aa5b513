"""Every number of the findings, worked out again from the stored tables."""

import gzip
import re
import shutil
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from scipy.stats import spearmanr

from reflowbench.report.figures.style import HUES, colours
from reflowbench.report.words import GEOMETRY
from reflowbench.results.format import CELL
from reflowbench.results.reader import read_results
from reflowbench.verdicts.rule import Outcome, decide, judge

ROOT = Path(__file__).parents[1]
PAGE, ACCURACY, README = ROOT / "docs/findings.md", ROOT / "docs/accuracy.md", ROOT / "README.md"
CALLS = (1, 2, 4, 32)
STUDIES = ("full", "images", "accuracy", "tables", "posteriors", "paper")
PLAIN, OT, REFLOW = "independent", "exact_ot(batch=256)", "reflow(rounds=1)"
NAMES = {
    PLAIN: "plain",
    REFLOW: "reflow",
    "distil": "distillation",
    f"reflow(base={OT}, rounds=1)": "reflow on OT",
    f"distil(base={OT})": "distillation on OT",
    "reflow(rounds=2)": "reflow twice",
    **{f"exact_ot(batch={n})": f"OT {n}" for n in (16, 256, 4096)},
}


def says(*statements, page=PAGE):
    text = " ".join(page.read_text().split())
    missing = [statement for statement in statements if statement not in text]
    assert not missing, "\n".join(missing)


def row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def title(case):
    return f"`{case.dataset}`, {case.dim}-D"


def answer(verdict):
    name = NAMES.get(verdict.use.method) or f"`{verdict.use.family}`"
    return f"{name}{'' if verdict.decided else ' (?)'} {verdict.score(verdict.use):z.2f}"


@cache
def stored(study):
    """As it is tracked, whatever has been unpacked or run in this checkout."""
    with TemporaryDirectory() as folder:
        for name in ("manifest.json", "curves.csv", "datasets.csv", "pictures.npz"):
            shutil.copy(ROOT / "results" / study / name, folder)
        packed = (ROOT / "results" / study / "metrics.csv.gz").read_bytes()
        Path(folder, "metrics.csv").write_bytes(gzip.decompress(packed))
        return read_results(folder)


@pytest.fixture(scope="module")
def full():
    return stored("full")


@pytest.fixture(scope="module")
def judged(full):
    return judge(full)


@pytest.fixture(scope="module")
def usual(judged):
    """The verdicts at the default budget and network, where all of the main rivals ran."""
    cases = [c for c in judged if not c.training and any(r.method == "distil" for r in c.runs)]
    return {case: decide(case.at_budget(3000)) for case in cases}


@pytest.fixture(scope="module")
def means(full, usual):
    """On those cases: a metric's means over seeds, with a column for each method."""
    table = full.metrics.query("steps == 3000 and training == '' and approach != 'known answer'")

    def of(metric, solver="", nfe=None):
        rows = table[(table["metric"] == metric) & (table["solver"] == solver)]
        rows = rows[rows["nfe"] == nfe] if nfe else rows
        found = rows.pivot_table("value", ["dataset", "dim"], "method")
        return found.loc[[(case.dataset, case.dim) for case in usual]]

    return of


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_is_whole_and_mostly_decides_without_flagged_runs(study):
    results = stored(study)
    verdicts = [verdict for own in judge(results).values() for verdict in own]
    assert not results.manifest["failures"]
    assert len(results.metrics.drop_duplicates(list(CELL))) == results.manifest["cells"]
    assert sum(v.outcome is Outcome.CANNOT_TELL for v in verdicts) <= len(verdicts) / 5
    assert not any(verdict.use.flags for verdict in verdicts if verdict.decided)


def test_the_studies_come_from_one_commit():
    (commit,) = {stored(study).manifest["commit"] for study in STUDIES}
    says(f"`{commit}`", page=ROOT / "results/README.md")


def test_the_size_of_the_study(full, judged):
    decided = [verdict.decided for own in judged.values() for verdict in own]
    assert decided.count(False) <= len(decided) / 5
    says(
        f"{full.manifest['cells']} flows from {full.metrics['seed'].nunique()} seeds",
        f"{decided.count(False)} of its {len(decided)} verdicts cannot tell",
    )


def test_what_to_train(usual):
    says(*(row(title(case), *map(answer, verdicts)) for case, verdicts in usual.items()))
    for nfe, verdicts in zip(CALLS, zip(*usual.values(), strict=True), strict=True):
        used = Counter(verdict.use.approach for verdict in verdicts if verdict.decided)
        counts = [used.pop(approach, 0) for approach in (PLAIN, "exact_ot", "distil", "reflow")]
        tally = row(nfe, *counts, used.total(), sum(not verdict.decided for verdict in verdicts))
        says(tally, page=README)


def test_where_the_classifier_still_sees_through_every_method(means):
    best = means("classifier_auc", "chosen", 32).min(axis=1)
    poor = best[best > 0.7].sort_values()
    listed = [f"{auc:.2f} on `{name}` ({dim}-D)" for (name, dim), auc in poor.items()]
    says(f"{', '.join(listed[:-1])} and {listed[-1]}")


def test_how_to_sample(usual):
    for method in (PLAIN, OT, REFLOW):
        runs = [run for own in usual.values() for run in own[0].runs if run.method == method]
        cells = []
        for nfe in CALLS:
            chosen = Counter(x.partition("(")[0] for r in runs for x in r.samplers[nfe].values())
            ((sampler, times),) = chosen.most_common(1)
            cells.append(f"`{sampler}` {times / chosen.total():.0%}")
        says(row(NAMES[method], *cells))


def test_the_gain_that_a_good_sampler_leaves(usual, means):
    def counts(method, nfe):
        verdicts = [own[CALLS.index(nfe)] for own in usual.values()]
        pairs = [(v, {run.method: run for run in v.runs}) for v in verdicts]
        ahead = sum(v.is_ahead(runs[method], runs[PLAIN]) for v, runs in pairs)
        return ahead, sum(v.is_ahead(runs[PLAIN], runs[method]) for v, runs in pairs)

    for nfe in CALLS[:3]:
        euler, chosen = (means("score", solver, nfe) for solver in ("euler", "chosen"))
        for method in (PLAIN, OT, REFLOW):
            cells = [f"{scores[method].median():.2f}" for scores in (euler, chosen)]
            if method != PLAIN:
                left = (chosen[PLAIN] - chosen[method]) / (euler[PLAIN] - euler[method])
                cells += [f"{left.median():z.0%}", *counts(method, nfe)]
            says(row(nfe, NAMES[method], *cells))
    says(f"At 32 calls, reflow is behind on {counts(REFLOW, 32)[1]} cases")


def test_how_the_three_numbers_move(means):
    cost, bending, variance = (
        (table := means(metric)).div(table[PLAIN], axis=0) for metric in GEOMETRY
    )
    for method in ("exact_ot(batch=16)", OT, "exact_ot(batch=4096)", REFLOW, "reflow(rounds=2)"):
        places = [(("mixture", dim), method) for dim in (2, 8, 32, 128, 512)]
        cells = (f"{bending.loc[at]:.1%}, {variance.loc[at]:.1%}" for at in places)
        says(row(NAMES[method], *cells))
    on_mixtures = cost.loc["mixture"].filter(regex="^exact_ot")
    says(
        f"OT moves C by at most {(on_mixtures - 1).abs().max().max():.0%}",
        f"OT 256 lowers it by {1 - cost.loc[('colors', 3), OT]:.0%}",
    )


def test_which_number_predicts_the_score(means):
    flows = [m for m in means("straightness") if not re.match("mean_flow|shortcut", m)]
    couplings = [m for m in flows if not m.startswith("reflow")]
    for letter, metric in zip("CSV", GEOMETRY, strict=True):
        values, cells = means(metric), []
        values = values[values[flows].count(axis=1) >= 6]
        for methods in (flows, couplings):
            for nfe in CALLS[:3]:
                score = means("score", "chosen", nfe)
                ranks = [
                    spearmanr(own[methods], score.loc[case, methods], nan_policy="omit").statistic
                    for case, own in values.iterrows()
                ]
                cells.append(f"{pd.Series(ranks).median():z.2f}")
        says(row(letter, *cells))
    says(f"the {len(values)} cases")


def test_the_answers_at_other_budgets_and_on_a_wider_network(judged):
    lasted = Counter()
    for wide in (case for case in judged if case.training):
        (case,) = (c for c in judged if title(c) == title(wide) and not c.training)
        heats = {f"{steps:,}": decide(case.at_budget(steps)) for steps in (750, 3000, 12000)}
        heats["3,000, wide"] = judged[wide]
        says(*(row(title(case), label, *map(answer, own)) for label, own in heats.items()))
        for before, after in (("750", "12,000"), ("3,000", "12,000"), ("3,000", "3,000, wide")):
            for old, new in zip(heats[before], heats[after], strict=True):
                (run,) = (run for run in new.runs if run.method == old.use.method)
                lasted[before, after] += not any(new.is_ahead(other, run) for other in new.runs)
    says(*(row(*change, f"{n} of 16") for change, n in lasted.items()))


def test_what_more_compute_buys_at_one_call(full):
    rows = full.metrics.query("metric == 'score' and solver == 'chosen' and nfe == 1")
    rows = rows[rows["training"] == ""].pivot_table("value", ["method", "dataset", "dim"], "steps")
    fall = (1 - rows[12000] / rows[750]).groupby("method").median()
    says(
        f"by {fall[PLAIN]:.0%} for plain flow matching, {fall[OT]:.0%} for OT, "
        f"{fall[REFLOW]:.0%} for reflow and {fall['distil']:.0%} for distillation"
    )


def test_the_findings_on_pictures():
    ((case, verdicts),) = judge(stored("images")).items()
    page = ROOT / "docs/images.md"
    for run in case.runs:
        cells = (
            ("**{:.2f}**" if run is v.use else "{:.2f}").format(v.score(run)) for v in verdicts
        )
        says(row(f"`{run.method}`", *cells), page=page)
        assert sum(map(bool, run.raised.values())) <= 1
        flagged = ((seed, flag) for seed, flags in run.raised.items() for flag in flags)
        says(*(f"`{run.method}` seed {seed} (`{flag}`)" for seed, flag in flagged), page=page)


@pytest.mark.parametrize("study", ["tables", "posteriors"])
def test_the_findings_on_tables_and_posteriors(study):
    for case, verdicts in judge(stored(study)).items():
        cells = (f"`{v.use.approach}` {v.score(v.use, 'classifier_auc'):.2f}" for v in verdicts)
        says(row(f"`{case.dataset}`", *cells), page=ROOT / "docs/tables.md")


def test_learned_over_ideal():
    table = stored("accuracy").metrics
    means = table.pivot_table("value", ["method", "dataset", "dim"], "metric")[[*GEOMETRY]]
    ratios = means.loc[PLAIN] / means.loc["ideal"]
    entries = ratios.map("{:.3f}".format).agg(" / ".join, axis=1)
    for dataset, own in entries.groupby("dataset"):
        rows = [[*own]] if len(own) == 5 else [[dim, entry] for (_, dim), entry in own.items()]
        says(*(row(f"`{dataset}`", *cells) for cells in rows), page=ACCURACY)
    near = (ratios - 1).abs().max(axis=1) < 0.03
    says(f"within 3% of their ideal values on {near.sum()} of {len(near)}", page=README)

    cost = means["transport_cost"].xs(("gaussian(covariance=rotated)", 2), level=("dataset", "dim"))
    rounds = ", ".join(f"{cost[f'reflow(rounds={n})']:.2f}" for n in (1, 2, 3))
    ot, ideal = (f"{cost[method]:.2f}" for method in ("exact_ot(batch=1024)", "ideal"))
    says(row(rounds), row(ot), f"itself reads {ideal}", page=ACCURACY)


def test_ours_beside_the_published_table():
    def spread(values):
        return f"{values.mean():.3f} ± {values.std():.3f}"

    results, near = stored("paper"), 0
    table = results.metrics.query(
        "metric in ('npe', 'w2_floor') or (metric == 'w2' and nfe == 100)"
    )
    seeds = table.groupby(["dataset", "method", "metric"])["value"]
    for theirs in results.manifest["study"]["published"]:
        dataset, method, metric = (theirs[key] for key in ("dataset", "method", "metric"))
        ours = seeds.get_group((dataset, method, metric))
        near += (is_near := abs(ours.mean() - theirs["mean"]) <= 2 * theirs["sd"])
        if not is_near:
            names = f"`{dataset}`", f"`{method.partition('(')[0]}`", metric.upper()
            published = f"{theirs['mean']:.3f} ± {theirs['sd']:.3f}"
            says(row(*names, published, spread(ours)), page=ACCURACY)
    floor = spread(seeds.get_group(("moons_to_gaussians", PLAIN, "w2_floor")))
    says(f"Of our means, {near} lie within two", f"have a W2 of {floor}", page=ACCURACY)


def test_the_main_rivals_have_the_clearest_colours_among_many_approaches(judged):
    given = colours(judged)
    assert len(given) > len(HUES)
    assert {given.pop(name) for name in (PLAIN, "exact_ot", "reflow", "distil")} == set(HUES[:4])
    assert not set(given.values()) & set(HUES[:4])


def test_the_script_draws_the_figures_that_the_findings_show(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/pictures/findings.py", tmp_path], check=True)
    shown = re.findall(r"\(pictures/(\w+\.png)\)", PAGE.read_text())
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(shown)
