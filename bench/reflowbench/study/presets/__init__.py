"""Where studies and their results are found. Light enough for `list` and `report`."""

from pathlib import Path

from reflowbench.errors import InputError, unknown


def presets() -> dict[str, Path]:
    folder = Path(__file__).parent
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def study_file(study: str | Path) -> Path:
    path = presets().get(study, Path(study)) if isinstance(study, str) else study
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"The study file {path} does not exist.")
    raise unknown("study", str(study), presets())


def default_folder(study: str | Path | None) -> Path:
    return Path("results", Path(study).stem if study else "custom")
