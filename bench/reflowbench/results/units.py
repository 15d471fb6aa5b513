"""What a stored flow needs of its data set, kept in the store so that the data need not be."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from reflowbench.core.randomness import stream
from reflowbench.dataio.codec import Codec
from reflowbench.dataio.h5ad import ENDING
from reflowbench.dataio.timeline import Timeline
from reflowbench.plugins.dataset import Dataset, FiniteDataset
from reflowbench.plugins.draws import distinct_targets, splits_of
from reflowbench.results.store import Store

CONDITIONS_KEPT = 65536


@dataclass(frozen=True)
class Units:
    codec: Codec | None
    """None where only the data set's own `restore` knows the way back."""
    from_noise: bool
    sources: Tensor | None = None
    """A real source's rows, the held-out ones first."""
    conditions: Tensor | None = None
    """Those of the training targets."""
    reading: dict[str, Any] = field(default_factory=dict)
    """The options that pick a file's source rows."""
    timeline: Timeline | None = None
    """That of a time course. Its `sources` are its first time's, and `conditions` their classes."""
    centres: Tensor | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> "Units":
        reading = {name: dataset.values().get(name) for name in ("by", "source_value")}
        if str(dataset.values().get("target"))[-len(ENDING) :].lower() == ENDING:
            reading["h5ad_array"] = dataset.values().get("array")
        if course := dataset.time_course:
            first, timeline = course.first_cells(), course.timeline
            known = first.condition if timeline.classes else None
            return cls(
                dataset.codec(), False, first.points, known, reading, timeline, course.centres
            )
        split = splits_of(dataset)[0]
        rows = split.rows()[:] if split else None
        noise = not split and type(dataset).source in (Dataset.source, FiniteDataset.source)
        conditions = None
        if dataset.condition_width:
            conditions = distinct_targets(dataset, "train", CONDITIONS_KEPT, stream()).condition
        return cls(dataset.codec(), noise, rows, conditions, reading)

    @classmethod
    def read(cls, store: Store, key: str) -> "Units | None":
        if store.metadata("data", key) is None:
            return None
        tensors = safetensors.torch.load(store.read("data", key))
        facts = json.loads(tensors.pop("facts").numpy().tobytes()) | tensors
        if facts.get("timeline"):
            facts["timeline"] = Timeline.from_dict(facts["timeline"])
        return cls(**facts | {"codec": facts["codec"] and Codec.from_dict(facts["codec"])})

    def write(self, store: Store, key: str) -> None:
        facts: dict[str, Any] = {"from_noise": self.from_noise, "reading": self.reading}
        facts["timeline"] = self.timeline and asdict(self.timeline)
        text = json.dumps(facts | {"codec": self.codec and self.codec.to_dict()})
        # As a tensor: the maps of a wide table would not fit in the file's header.
        tensors = {"facts": torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}
        rows = {"sources": self.sources, "conditions": self.conditions, "centres": self.centres}
        tensors |= {name: x.contiguous() for name, x in rows.items() if x is not None}
        store.put("data", key, safetensors.torch.save(tensors, {"holds": "units"}))
