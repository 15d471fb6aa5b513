"""The command line. It parses and calls the Python API, which it imports only when needed."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from reflowbench.errors import InputError, ReflowbenchError
from reflowbench.study.presets import default_folder

app = typer.Typer(
    help="Reflow, minibatch OT or neither? A benchmark of flow-matching couplings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Plugins = Annotated[list[Path] | None, Option("--plugin", help="A file of your own plugins.")]
Cpus = Annotated[int | None, Option(help="CPU workers. [default: one a core]")]
Gpus = Annotated[str | None, Option(help="GPUs, as 0,1, or none. [default: all]")]
Out = Annotated[Path | None, Option(help="The results folder. [default: results/NAME]")]
Folder = Annotated[Path, Argument(help="A results folder.")]
Method = Annotated[
    str | None, Option("-m", "--method", help="Which method's flow. [default: the verdict's]")
]
Data = Annotated[str | None, Option("-d", "--dataset", help="Which data set's.")]
Training = Annotated[str | None, Option(help="Which swept settings, as width=256.")]
Steps = Annotated[int | None, Option(help="Which budget. [default: the largest]")]
Seed = Annotated[int | None, Option(help="Which training seed. [default: the first]")]
Delimiter = Annotated[str | None, Option(help="Between the cells of a text file.")]
Decimal = Annotated[str | None, Option(help="The decimal mark.")]
Header = Annotated[bool | None, Option(help="Whether a row names the columns.")]
Member = Annotated[str | None, Option(help="The array of an .npz or .h5ad file, as X_pca.")]
Transpose = Annotated[bool, Option("--transpose", help="Each column is a sample.")]


@app.command()
def run(
    study: Annotated[str | None, Argument(help="A preset, a TOML file or a manifest.json.")] = None,
    datasets: Annotated[
        list[str] | None, Option("-d", "--dataset", help="A data set spec.")
    ] = None,
    methods: Annotated[list[str] | None, Option("-m", "--method", help="A method spec.")] = None,
    seeds: Annotated[int | None, Option(help="The number of seeds.")] = None,
    steps: Annotated[
        list[int] | None, Option(help="The budget, in plain steps; repeat for an axis.")
    ] = None,
    plugins: Plugins = None,
    cpus: Cpus = None,
    gpus: Gpus = None,
    scheduler: Annotated[str | None, Option(help="A Dask scheduler's address.")] = None,
    out: Out = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the cells; run nothing.")] = False,
) -> None:
    """Run what is missing of a study, and print its results."""
    from rich.console import Console

    from reflowbench.report.terminal import print_summary
    from reflowbench.results.reader import read_results
    from reflowbench.study import runner
    from reflowbench.study.plan import Plan
    from reflowbench.study.study import read_study

    flags = {"datasets": datasets, "methods": methods, "seeds": seeds, "steps": steps}
    plan = Plan(*read_study(study, flags | {"plugins": plugins}))
    folder = out or default_folder(study)
    if dry_run:
        runner.dry_run(plan, folder, cpus, _gpu_list(gpus))
        return
    runner.run_plan(plan, folder, cpus=cpus, gpus=_gpu_list(gpus), scheduler=scheduler)
    results = read_results(folder)
    print_summary(results, Console(), folder)
    print(f"Results: {folder}")
    runner.checked_metrics(results)


@app.command()
def report(
    folders: Annotated[list[Path] | None, Argument(help="[default: results/quick]")] = None,
    out: Annotated[Path | None, Option(help="Where to write. [default: the first folder]")] = None,
    methods: Annotated[
        list[str] | None,
        Option("-m", "--method", help="A method for the figures to show, as SPEC or SPEC=LABEL."),
    ] = None,
) -> None:
    """Write report.html, report.md, tables/ and figures/ from one or more results folders."""
    from reflowbench.report.build import build_report

    print(f"Report: {build_report(folders or [default_folder('quick')], out, methods or ())}")


@app.command()
def compare(
    target: Annotated[Path, Argument(help="A table, .npy, .npz, .h5ad or folder of pictures.")],
    source: Annotated[Path | None, Option(help="Flow from this file, not from noise.")] = None,
    budget: Annotated[str, Option(help="The time to take: 90s, 5min, 1h.")] = "5min",
    network: Annotated[str | None, Option(help="The network that all methods train.")] = None,
    methods: Annotated[
        list[str] | None,
        Option("-m", "--method", help="A method to add. [default: those of --plugin]"),
    ] = None,
    plugins: Plugins = None,
    step_seconds: Annotated[
        float | None, Option(help="The time of one step of your real model, to price pairing by.")
    ] = None,
    columns: Annotated[str | None, Option(help="The columns to use, as a,b,c.")] = None,
    drop: Annotated[str | None, Option(help="The columns to leave out.")] = None,
    by: Annotated[
        str | None, Option(help="The times of a course, or with a value, what picks the rows.")
    ] = None,
    target_value: Annotated[str | None, Option(help="Its value in the target's rows.")] = None,
    source_value: Annotated[str | None, Option(help="Its value in the source's rows.")] = None,
    condition: Annotated[
        str | None, Option(help="The column(s) to condition on; for subfolders, folder.")
    ] = None,
    group: Annotated[
        str | None, Option(help="A column whose rows stay in one part of the split.")
    ] = None,
    heldout: Annotated[float, Option(help="The share of the rows that judge the flows.")] = 0.2,
    kinds: Annotated[str | None, Option(help="Overrule kinds, as dose=real,zone=class.")] = None,
    space: Annotated[
        str | None, Option(help="ranks or distances. [default: ranks for a table from noise]")
    ] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    array: Member = None,
    transpose: Transpose = False,
    size: Annotated[int | None, Option(help="Crop and scale pictures to this side.")] = None,
    standardise: Annotated[bool, Option(help="Centre and scale the features.")] = True,
    cpus: Cpus = None,
    gpus: Gpus = None,
    out: Out = None,
) -> None:
    """Say which method to use on your data, within a time budget."""
    arguments: dict[str, Any] = locals() | {"gpus": _gpu_list(gpus)}
    from reflowbench.api import compare as comparison

    comparison.compare(**arguments)


@app.command()
def sample(
    folder: Folder,
    out: Annotated[Path, Option(help="A new .csv, .tsv, .parquet, .npy, .png or folder.")],
    n: Annotated[int | None, Option("-n", "--count", help="Samples. [default: 1000]")] = None,
    source: Annotated[Path | None, Option(help="Move this file's rows through the flow.")] = None,
    time: Annotated[
        str | None, Option(help="On a time course, where to move them. [default: its end]")
    ] = None,
    source_value: Annotated[
        str | None, Option(help="Move only the rows with this value of the --by column.")
    ] = None,
    condition: Annotated[str | None, Option(help="The label or the values to ask for.")] = None,
    method: Method = None,
    dataset: Data = None,
    training: Training = None,
    steps: Steps = None,
    seed: Seed = None,
    solver: Annotated[
        str | None, Option(help="A sampler's spec, or dopri5. [default: the chosen one]")
    ] = None,
    nfe: Annotated[
        int | None, Option(help="The most network calls. [default: the verdict's, or 32]")
    ] = None,
    noise_seed: Annotated[int, Option(help="Picks the starting points.")] = 0,
    repeat: Annotated[bool, Option("--repeat", help="Use source rows more than once.")] = False,
    trajectories: Annotated[bool, Option("--trajectories", help="Write whole paths.")] = False,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    array: Member = None,
    transpose: Transpose = False,
    plugins: Plugins = None,
) -> None:
    """Generate with a stored flow, in the data's own units."""
    arguments: dict[str, Any] = locals() | {"plugins": plugins or ()}
    from reflowbench.api import sample as sampling

    print(f"Wrote {sampling.sample(**arguments).shape} to {out}")


@app.command()
def refit(
    folder: Folder,
    method: Method = None,
    dataset: Data = None,
    training: Training = None,
    steps: Steps = None,
    seed: Seed = None,
    plugins: Plugins = None,
    out: Annotated[Path | None, Option(help="A new folder. [default: FOLDER-all-rows]")] = None,
) -> None:
    """Train one method again on all rows, to sample from."""
    arguments: dict[str, Any] = locals() | {"plugins": plugins or ()}
    from reflowbench.api import refit

    print(f"Sample from it with: reflowbench sample {refit.refit(**arguments)} --out new.csv")


@app.command("list")
def list_plugins(plugins: Plugins = None) -> None:
    """Show the plugins with their fields and defaults, and the studies."""
    from reflowbench.api.listing import listing

    print("\n".join(listing(plugins or ())))


@app.command()
def new(
    kind: Annotated[
        str, Argument(help="method, objective, sampler, dataset, cost, network or metric")
    ],
    name: str,
) -> None:
    """Write a working plugin file to start from."""
    from reflowbench.plugins.scaffold import write_plugin

    path = write_plugin(kind, name)
    print(f"Wrote {path}. Edit it, then: reflowbench check {path}")


@app.command()
def check(file: Path) -> None:
    """Test a file's plugins against their contract."""
    from reflowbench.api.check import check_file

    failed = False
    for name, outcome in check_file(file):
        failed |= bool(outcome.problem)
        verdict = f"FAILED. {outcome.problem}" if outcome.problem else "ok"
        print(f"{name}: {outcome.check}: {verdict}")
    raise typer.Exit(int(failed))


def _gpu_list(text: str | None) -> list[int] | None:
    if text is None:
        return None
    try:
        return [] if text in ("", "none") else [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--gpus takes numbers such as 0,1, or none; not {text!r}.") from None


def main() -> None:
    # Unwinding, as on Ctrl-C, stops the workers and writes the tables of what has finished.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app()
    except ReflowbenchError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
