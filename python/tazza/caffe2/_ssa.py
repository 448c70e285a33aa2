"""Which operator of a net wrote the version of a blob that another one reads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

Version = tuple[str, int]  # a blob's name, and how many times it has been written
Ssa = list[tuple[list[Version], list[Version]]]  # each operator's inputs and outputs


def get_ssa(net: Any, blob_versions: dict[str, int] | None = None) -> tuple[Ssa, dict[str, int]]:
    """Numbers the versions in a Net or NetDef, and also gives each blob's last version."""
    proto = net.Proto() if hasattr(net, "Proto") else net
    latest = {} if blob_versions is None else blob_versions
    for name in proto.external_input:
        latest.setdefault(name, 0)
    ssa: Ssa = []
    for op in proto.op:
        read = [(name, latest.setdefault(name, 0)) for name in op.input]
        for name in op.output:
            latest[name] = latest.get(name, 0) + 1
        ssa.append((read, [(name, latest[name]) for name in op.output]))
    return ssa, latest


def get_undefined_blobs(ssa: Ssa) -> set[str]:
    """The blobs that are read before they are written."""
    return {name for read, _ in ssa for name, version in read if not version}


def get_output_producers(ssa: Ssa) -> dict[Version, int]:
    return {version: position for position, (_, written) in enumerate(ssa) for version in written}


def get_op_ids_in_path(
    ssa: Ssa, blob_versions: dict[str, int], inputs: Iterable[object], outputs: Iterable[object]
) -> list[int]:
    """The positions of the operators that compute the last `outputs` from the last `inputs`."""
    given, needed = (
        {(name, blob_versions[name]) for name in map(str, blobs)} for blobs in (inputs, outputs)
    )
    positions = []
    for position in reversed(range(len(ssa))):
        read, written = ssa[position]
        if any(version in needed and version not in given for version in written):
            needed.update(read)
            positions.append(position)
    return positions[::-1]
