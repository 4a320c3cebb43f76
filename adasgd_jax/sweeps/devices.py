"""Where a sweep runs: one device, a mesh of them, or a mesh across processes."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from adasgd_jax._core.trees import Tree
from adasgd_jax.sweeps import limits


@dataclasses.dataclass(frozen=True)
class Devices:
    """Seeds are spread over all axes of `mesh`, and everything else is replicated."""

    mesh: Mesh

    @classmethod
    def of(cls, mesh: Mesh | None) -> "Devices":
        """Those of `mesh`, of `jax.set_mesh` or of `jax.default_device`; else all local ones."""
        if mesh is not None and not isinstance(mesh, Mesh):
            raise TypeError(f"mesh must be a jax.sharding.Mesh, got {mesh!r}")
        mesh = jax.sharding.get_mesh() if mesh is None else mesh
        default = jax.default_device.value
        if not mesh.empty:
            devices = list(mesh.devices.flat)
        elif isinstance(default, str | None):
            devices = jax.local_devices(backend=default)
        else:
            devices = [default]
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
        return max(1, limits.cores() // self.count) if alone else 1

    def free_memory(self) -> int:
        """The bytes that are free on one device, as the leader sees them."""
        stats = self.mesh.local_devices[0].memory_stats()
        if self.platform != "cpu" and stats:
            free = int(stats["bytes_limit"] - stats["bytes_in_use"])
        else:
            free = limits.free_memory() // len(self.mesh.local_devices)
        return int(self.agree(free >> 20)) << 20

    def put(self, tree: Tree, *, seed_axis: int | None = None) -> Tree:
        spec = () if seed_axis is None else (*[None] * seed_axis, "seeds")
        if self.count == 1:
            return jax.device_put(tree, self.mesh.devices.flat[0])
        sharding = NamedSharding(self.mesh, PartitionSpec(*spec))
        if not self.spans_processes:
            return jax.device_put(tree, sharding)
        # device_put demands equal values in all processes, and NaN is unequal to itself.
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(
                np.shape(x), sharding, np.asarray(x).__getitem__
            ),
            tree,
        )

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
