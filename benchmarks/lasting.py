"""Do a race's answers last? python -m benchmarks.lasting digits 'mixture(dim=8)'

Each data set has a race of 2 minutes. The main methods and the race's choices are then run at 16
times its last rung, where a choice lasts if neither judge puts it a margin behind the best. Both
parts go on from where they stopped.
"""

import re
from collections import Counter
from pathlib import Path

import typer

import reflowbench as rb
from reflowbench.api.question import CORE
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.specs import resolve
from reflowbench.results.reader import read_manifest, read_results
from reflowbench.verdicts.runs import gather
from reflowbench.verdicts.trends import HORIZON, heats


def answers(spec, folder, budget, seeds):
    """The race's verdicts, with the column `lasted`."""
    (dataset,) = resolve(spec, "data set", Registry())
    if not (folder / "race/report.html").exists():
        rb.compare(dataset, budget=budget, out=folder / "race")
    said, manifest = rb.verdict(folder / "race"), read_manifest(folder / "race")
    steps = HORIZON * manifest["race"]["rungs"][-1]["steps"]
    methods = ["independent", *CORE, *said["use"].unique()]
    evaluation, long = manifest["study"]["evaluation"], folder / "long"
    rb.run(
        datasets=dataset, methods=methods, steps=steps, seeds=seeds, evaluation=evaluation, out=long
    )
    (case,) = gather(read_results(long))
    later = {heat.nfe: heat for heat in heats(case, steps)}
    lasted = [row.nfe in later and later[row.nfe].is_good(row.use) for row in said.itertuples()]
    return said.assign(lasts=said["lasts"].eq(True), lasted=lasted)


def main(
    specs: list[str], budget: str = "2min", seeds: int = 3, out: Path = Path("results/lasting")
):
    counts = Counter()
    for spec in specs:
        table = answers(spec, out / re.sub(r"\W+", "_", spec), budget, seeds)
        print(spec, table[["nfe", "use", "steps", "lasts", "lasted"]].to_string(), sep="\n")
        counts.update(zip(table["lasts"], table["lasted"], strict=True))
    for lasts, said in ((True, "likely to last"), (False, "unsure")):
        right, wrong = counts[lasts, True], counts[lasts, False]
        print(
            f"{right + wrong} of {counts.total()} answers were {said}, and {right} of them lasted."
        )


if __name__ == "__main__":
    typer.run(main)
