"""A format 1 manifest's study, in today's keys."""

from typing import Any


def upgraded_study(study: dict[str, Any]) -> dict[str, Any]:
    """Its `steps` counted steps a stage, and it had controls, which no study needs now."""

    def without_controls(block: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in block.items() if key != "controls"}

    return without_controls(study) | {
        "extra": [without_controls(block) for block in study["extra"]],
        "training": study["training"] | {"equal": "steps"},
    }
