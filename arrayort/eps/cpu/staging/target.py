"""The instruction sets that kernels are built for, and the one table of their tile sizes."""

import os
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from arrayort.eps.cpu.staging.features import architecture_of, host_features
from arrayort.errors import InvalidArgument


class Tile(NamedTuple):
    """The block of a product that is kept in registers."""

    rows: int
    vectors: int


class InstructionSet(NamedTuple):
    architecture: str
    needs: tuple[str, ...]  # LLVM's feature names.
    lanes: int  # The number of float32 values in a vector.
    tiles: tuple[Tile, ...]  # Fastest first; the others waste less on narrow outputs.


# Best first.
INSTRUCTION_SETS = {
    "avx512": InstructionSet(
        "x86_64", ("avx512f", "avx512bw", "avx512dq", "avx512vl"), 16, (Tile(6, 4), Tile(8, 3), Tile(8, 2), Tile(8, 1))
    ),
    "avx2": InstructionSet("x86_64", ("avx2", "fma"), 8, (Tile(6, 2), Tile(4, 3), Tile(8, 1))),
    "neon": InstructionSet("aarch64", (), 4, (Tile(6, 4), Tile(8, 2), Tile(8, 1))),
    "generic": InstructionSet("", (), 4, (Tile(4, 2), Tile(4, 1))),
}


@dataclass(frozen=True, eq=False)
class Target:
    name: str  # A key of INSTRUCTION_SETS.
    triple: str
    cpu: str
    features: str

    @property
    def lanes(self) -> int:
        return INSTRUCTION_SETS[self.name].lanes

    @property
    def architecture(self) -> str:
        return architecture_of(self.triple)

    @property
    def tiles(self) -> tuple[Tile, ...]:
        return INSTRUCTION_SETS[self.name].tiles

    def has(self, feature: str | None) -> bool:
        return f"+{feature}" in self.features.split(",")

    def tile_of_width(self, width: int) -> Tile:
        return next(tile for tile in self.tiles if tile.vectors * self.lanes == width)

    def tile_for(self, columns: int) -> Tile:
        """The tile that covers `columns` with the least work."""

        def cost(tile: Tile) -> float:
            """Each panel costs a little beyond its vectors, and only the first tile reaches the peak."""
            panels = -(-columns // (tile.vectors * self.lanes))
            return panels * (tile.vectors + 0.25) * (1 if tile == self.tiles[0] else 1.12)

        return min(self.tiles, key=cost)


def baseline(name: str, triple: str) -> Target:
    """A target that assumes only what the instruction set needs."""
    return Target(name, triple, "", ",".join(f"+{feature}" for feature in INSTRUCTION_SETS[name].needs))


@cache
def runnable() -> dict[str, Target]:
    """The targets that this CPU can run, best first."""
    triple, features = llvm.get_process_triple(), host_features()
    best, *others = (
        name
        for name, candidate in INSTRUCTION_SETS.items()
        if candidate.architecture in ("", architecture_of(triple)) and all(features.get(f) for f in candidate.needs)
    )
    flags = ",".join(f"{'+' if is_present else '-'}{name}" for name, is_present in sorted(features.items()))
    tuned = Target(best, triple, llvm.get_host_cpu_name(), flags)
    return {best: tuned} | {name: baseline(name, triple) for name in others}


def host_target() -> Target:
    """The best target, or the one that ARRAYORT_CPU names."""
    targets = runnable()
    name = os.environ.get("ARRAYORT_CPU") or next(iter(targets))
    if name not in targets:
        raise InvalidArgument(f"ARRAYORT_CPU is '{name}', but this CPU runs only {', '.join(targets)}")
    return targets[name]
