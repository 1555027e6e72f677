"""Records what the optimiser did and did not do, for tests and reports to read."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from tilery.location import Location


class Topic(StrEnum):
    """The topics that several files share. A topic that only one pass uses may be plain text."""

    SCOP = "static control part"
    GUARD = "guard"
    DELINEARISATION = "flat indices"
    SCALAR_EXPANSION = "scalar expansion"
    SCHEDULE = "schedule"
    DIRECTIVES = "directives"
    DISTRIBUTION = "distribution"
    INTERCHANGE = "interchange"
    SPLITTING = "index-set splitting"
    TILING = "tiling"
    TIME_TILING = "time tiling"
    WAVEFRONT = "wavefront"
    JAMMING = "skew and jam"
    STORAGE_FOLDING = "storage folding"
    SCALAR_REPLACEMENT = "scalar replacement"
    REGISTER_TILING = "register tiling"
    PACKING = "packing"
    VECTORISATION = "vectorisation"
    THREADING = "threading"
    REPLAY = "replay"
    BROADCAST = "broadcasting"
    CALL = "call"
    INLINING = "producer inlining"
    FUSION = "fusion"
    REBINDING = "rebinding"
    DEAD_ALLOCATION = "dead allocation"
    COUNTERS = "running subscripts"
    UNROLLING = "unrolling"
    BOUNDARY_SPLITTING = "boundary splitting"
    DEVICE = "on the GPU"
    SHARED_MEMORY = "shared memory"
    TREE_REDUCTION = "tree reduction"
    SCAN = "scan"
    SCATTER = "scatter"
    TRANSFER = "transfers"


@dataclass(frozen=True)
class Remark:
    topic: Topic | str
    done: bool
    loc: Location | None
    message: str
    detail: object = None  # This is the typed record behind the message, such as a SCoP.

    def __str__(self) -> str:
        return f"{self.loc or '?'}: {self.topic}: {self.message}"
