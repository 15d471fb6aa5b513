"""Sample quality, and what each solver needs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from reflowbench.core.terms import CHOSEN, CLASSIFIER, CONVERGED, OWN, SAMPLING, SCORE
from reflowbench.report.answer import between_keys
from reflowbench.report.columns import PERCENTS, ZEROS, Column
from reflowbench.report.document import Row, Table, Value, table
from reflowbench.report.tables.rows import about, baseline, by_run
from reflowbench.report.words import count, name
from reflowbench.verdicts.calls import fewest_calls, good_enough
from reflowbench.verdicts.rule import Judged
from reflowbench.verdicts.runs import ADAPTIVE, Case, Key, Run

BASELINES = {"floor": "floor", "gaussian": "fitted Gaussian", "mean": "the mean"}
BETWEEN = {"floor": "floor", "unmoved": "source rows, unmoved", "ot": "exact-OT interpolation"}
TOLERANCE = 0.05


def score_table(judged: Judged) -> Table | None:
    keys = _by_calls("score", SCORE)

    def measure(case: Case, run: Run) -> Row:
        row: Row = {heading: run.get(key) for heading, key in keys.items()}
        if judged[case] and not case.is_course:
            row["calls needed"] = fewest_calls(run, good_enough(judged[case][-1])) or "not reached"
        return row | {"seeds": len(run.devices), "seconds": run.seconds or None}

    def rows(case: Case) -> Iterator[Row]:
        yield from by_run([case], measure, keys)
        scored = [heading for heading, key in keys.items() if case.shared(key)]
        for end, label in BASELINES.items():
            yield from baseline(case, label, dict.fromkeys(scored, f"{SCORE}_{end}"))

    caption = (
        "The score on held-out data under each run's chosen sampler; lower is better, and noise "
        "can take it below 0. ± is a 95% interval over seeds, and bold the lowest mean."
    )
    if any(judged.values()):
        caption += (
            " “Calls needed” is the fewest at which the score comes within the margin of the best "
            "converged score. Steps and seconds are means, and include teachers."
        )
    if any(case.is_course for case in judged):
        caption += " On a time course, this is the flow through all times at the end of each leg."
    return table("scores", "Every run's score", caption, (r for c in judged for r in rows(c)))


def classifier_table(cases: Sequence[Case]) -> Table | None:
    keys = _by_calls("AUC", CLASSIFIER)

    def rows(case: Case) -> Iterator[Row]:
        yield from by_run([case], keys, keys)
        yield from baseline(case, "real rows", dict.fromkeys(keys, f"{CLASSIFIER}_floor"))

    caption = (
        "How well a classifier tells each run's samples from held-out rows, as the area under its "
        "ROC curve: 0.5 is not at all, and 1 is always. ± is a 95% interval over seeds."
    )
    return table(
        "classifier", "The classifier's test", caption, (r for c in cases for r in rows(c))
    )


def sampler_table(cases: Sequence[Case]) -> Table | None:
    def rows(case: Case, run: Run) -> Iterator[Row]:
        for nfe in sorted({*run.samplers, *map(int, run.curve(SCORE, "euler"))}):
            chosen = Counter(run.samplers.get(nfe, {}).values())
            row = about(case, run) | {"calls allowed": nfe}
            row["chosen"] = "; ".join(
                f"{s} × {n}" if len(chosen) > 1 else s for s, n in chosen.items()
            )
            row["calls made"] = run.calls(nfe) if chosen else None
            for unit, metric in {"score": SCORE, "error": "solver_error"}.items():
                row[unit] = run.chosen(metric, nfe)
                row[f"Euler's {unit}"] = run.get(Key(metric, "euler", nfe))
            yield row

    caption = (
        "The sampler that validation rows chose, beside evenly spaced Euler steps. Where seeds "
        "chose differently, × counts them, and the first seed's sampler comes first and gives the "
        "calls made. “own” is a method's own sampler. The error is the distance from the flow's "
        "converged end."
    )
    every = (row for case in cases for run in case.runs for row in rows(case, run))
    return table("samplers", "Chosen samplers, beside Euler", caption, every)


def between_table(cases: Sequence[Case]) -> Table | None:
    def rows(case: Case) -> Iterator[Row]:
        keys = {f"time {label}": key for label, key in between_keys(case).items()}
        yield from by_run([case], keys, keys)
        for end, label in BETWEEN.items():
            levels = between_keys(case, f"between_score_{end}").items()
            yield from baseline(case, label, {f"time {t}": k for t, k in levels})

    caption = (
        "The score of each flow, stopped on its way, against the rows that were seen at that "
        "time and never trained on. A flow that follows the data beats unmoved source rows and "
        "comes near the floor."
    )
    title = "Between source and target"
    return table("between", title, caption, (row for case in cases for row in rows(case)))


def column_table(columns: Mapping[Case, list[Column]]) -> Table | None:
    def rows(case: Case, column: Column) -> Iterator[Row]:
        summaries = {"real": column.real} | {
            f"{run.method}, {count(nfe, 'call')}": summary
            for nfe, (run, summary) in column.sampled.items()
        }
        for source, summary in summaries.items():
            row = about(case) | {"column": column.name, "kind": column.kind, "values": source}
            row |= {f"{p}%": float(summary[PERCENTS.index(p)]) for p in (0, 5, 50, 95, 100)}
            yield row | {"share of zeros": float(summary[ZEROS])}

    caption = (
        "Quantiles of real rows, then of one seed of each verdict's run, in the data's own units. "
        "Dates are seconds since 1970, and columns of classes are left out."
    )
    every = (row for case, own in columns.items() for column in own for row in rows(case, column))
    return table("columns", "Real and sampled values, column by column", caption, every)


def quality_table(cases: Sequence[Case]) -> Table | None:
    measured = quality_metrics(cases)

    def measure(_: Case, run: Run) -> Row:
        return {name(metric): run.get(_finest(run)._replace(metric=metric)) for metric in measured}

    def rows(case: Case) -> Iterator[Row]:
        for end, label in BASELINES.items():
            yield from baseline(case, label, {name(m): f"{m}_{end}" for m in measured})
        yield from by_run([case], measure, [SCORE, name("mmd")])

    caption = (
        "Samples of the converged solve or, where there is none, of a method's own sampler at its "
        "most calls, against held-out data. The variance ratio, precision and coverage should be "
        "near the floor's value; the rest are distances."
    )
    # With only the score, this would repeat the table of scores.
    every = (row for case in cases if measured != [SCORE] for row in rows(case))
    return table("quality", "Sample quality", caption, every)


def solver_table(cases: Sequence[Case]) -> Table | None:
    def measure(case: Case, run: Run) -> Row:
        # The W2 of a sampler that returns the mean is the target's RMS spread.
        spread = case.shared("w2_mean")
        row: Row = {}
        for solver in dict.fromkeys(k.solver for k in run.values if k.metric == "solver_error"):
            if solver == ADAPTIVE:
                row[f"{solver} NFE"] = run.get(Key("nfe", solver))
                row[f"{solver} error"] = run.get(Key("solver_error", solver))
            elif spread:
                row[f"{solver} NFE"] = nfe_needed(run, solver, TOLERANCE * spread.mean)
            row[f"{solver} order"] = run.get(Key("solver_order", solver))
        return row

    caption = (
        f"For a fixed-step solver and the chosen samplers, the NFE from which every seed's error "
        f"stays within {TOLERANCE:.0%} of the target's RMS spread, and the fitted order of "
        "convergence. An adaptive solver chooses its own NFE, shown with the error that it reached."
    )
    return table("solvers", "NFE needed, and solver order", caption, by_run(cases, measure))


def nfe_needed(run: Run, solver: str, tolerance: float) -> Value:
    tried = [int(nfe) for nfe in run.curve("solver_error", solver)]
    needed: Value = f"over {tried[-1]}" if tried else None
    for nfe in reversed(tried):
        errors = run.by_seed(Key("solver_error", solver, nfe)).values()
        if not all(error <= tolerance for error in errors):
            break
        needed = nfe
    return needed


def quality_metrics(cases: Sequence[Case]) -> list[str]:
    finest = {run: _finest(run) for case in cases for run in case.runs}
    found = (key.metric for run, row in finest.items() for key in run.values if key[1:] == row[1:])
    return list(dict.fromkeys([SCORE, *found]))


def _finest(run: Run) -> Key:
    converged, own = Key(SCORE, CONVERGED), run.curve(SCORE, OWN)
    return Key(SCORE, OWN, int(max(own))) if own and converged not in run.values else converged


def _by_calls(unit: str, metric: str) -> dict[str, Key]:
    return {f"{unit}, {count(n, 'call')}": Key(metric, CHOSEN, n) for n in SAMPLING.values()}
