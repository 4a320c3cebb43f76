"""Where a sweep runs: one device, a mesh of them, or a mesh across processes."""

import dataclasses
import os
from typing import Any

import jax
import numpy as np
import psutil
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from adasgd_jax._core.trees import Tree


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclasses.dataclass(frozen=True)
class Devices:
    """Seeds are spread over all axes of `mesh`, and everything else is replicated."""

    mesh: Mesh

    @classmethod
    def of(cls, mesh: Mesh | None) -> "Devices":
        if mesh is not None and not isinstance(mesh, Mesh):
            raise TypeError(f"mesh must be a jax.sharding.Mesh, got {mesh!r}")
        devices = jax.local_devices() if mesh is None else list(mesh.devices.flat)
        return cls(Mesh(np.array(devices), ("seeds",)))

    @property
    def count(self) -> int:
        return int(self.mesh.size)

    @property
    def platform(self) -> str:
        return str(self.mesh.devices.flat[0].platform)

    @property
    def spans_processes(self) -> bool:
        return self.mesh.is_multi_process

    @property
    def is_leader(self) -> bool:
        """Whether this process writes the files."""
        return not self.spans_processes or jax.process_index() == 0

    @property
    def threads(self) -> int:
        """XLA runs a loop of small kernels on one core, so pieces run side by side."""
        alone = self.platform == "cpu" and not self.spans_processes
        return max(1, _cores() // self.count) if alone else 1

    @property
    def memory(self) -> int:
        """The bytes that one piece may use on one device."""
        stats = self.mesh.local_devices[0].memory_stats()
        if self.platform != "cpu" and stats:
            return int(stats["bytes_limit"] - stats["bytes_in_use"])
        return psutil.virtual_memory().available // (len(self.mesh.local_devices) * self.threads)

    def put(self, tree: Tree, *, seed_axis: int | None = None) -> Tree:
        spec = () if seed_axis is None else (*[None] * seed_axis, "seeds")
        if self.count == 1:
            return jax.device_put(tree, self.mesh.devices.flat[0])
        return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec(*spec)))

    def fetch(self, tree: Tree) -> Tree:
        """NumPy arrays, whole in every process."""
        if self.spans_processes:
            from jax.experimental import multihost_utils

            return multihost_utils.process_allgather(tree, tiled=True)
        return jax.device_get(tree)

    def agree(self, value: Any) -> Any:
        """The leader's integers. Processes that decided apart would deadlock."""
        if not self.spans_processes:
            return value
        from jax.experimental import multihost_utils

        return multihost_utils.broadcast_one_to_all(np.asarray(value, np.int32)).tolist()
