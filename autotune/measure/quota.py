"""The limits that this process's control group puts on its CPU time and memory."""

from collections.abc import Iterator
from pathlib import Path

from autotune.measure.accelerators import read_system_file

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIPS = Path("/proc/self/cgroup")
MEMORY_INFO = Path("/proc/meminfo")

_SPARE_SHARE = 0.03
_MOST_SPARE_BYTES = 1 << 30
# What the kernel frees by itself when the group needs room, in cgroup v2's and v1's names.
_RECLAIMABLE = ("active_file", "inactive_file", "slab_reclaimable")
_RECLAIMABLE_V1 = ("total_active_file", "total_inactive_file")


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group, and of those above it."""
    for line in read_system_file(MEMBERSHIPS).splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        for mount in {controller, controllers} if controllers else {""}:
            # A container may be told the host's name for its group, and have that group mounted as the root.
            yield from (CGROUPS / mount / folder for folder in (group, *group.parents))


def quota_cores() -> int | None:
    """The tightest limit on the group or on one above it, in whole cores; None without one."""
    limits = (
        _cores(folder, "cpu.max") or _cores(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for folder in _groups("cpu")
    )
    return min(filter(None, limits), default=None)


def _cores(folder: Path, *files: str) -> int | None:
    quota, _, period = " ".join(read_system_file(folder / name) for name in files).partition(" ")
    return max(1, int(quota) // int(period)) if quota.isdigit() and period.isdigit() else None


def quota_memory_gb() -> float | None:
    """The tightest limit on the memory of the group or of one above it; None without one."""
    files = (
        folder / name for folder in _groups("memory") for name in ("memory.max", "memory.limit_in_bytes")
    )
    limits = [int(text) for text in map(read_system_file, files) if text.isdigit()]
    return round(min(limits) / 2**30, 1) if limits else None


def memory_nearly_gone() -> str | None:
    """Whose memory is about to run out, so that the kernel would choose a victim or swap itself to a halt."""
    machine = _figures(MEMORY_INFO)
    if "MemAvailable" in machine and _is_tight(machine["MemTotal"] << 10, machine["MemAvailable"] << 10):
        return "the machine's memory"
    for folder in _groups("memory"):
        for limit_file, usage_file, reclaimable in (
            ("memory.max", "memory.current", _RECLAIMABLE),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", _RECLAIMABLE_V1),
        ):
            limit = read_system_file(folder / limit_file)
            usage = read_system_file(folder / usage_file)
            if not limit.isdigit() or not usage.isdigit():
                continue
            figures = _figures(folder / "memory.stat")
            held = int(usage) - sum(figures.get(name, 0) for name in reclaimable)
            if figures and _is_tight(int(limit), int(limit) - held):
                return f"the {int(limit) / 2**30:.2g} GB of memory that its control group allows"
    return None


def _is_tight(total: int, available: int) -> bool:
    return available < min(total * _SPARE_SHARE, _MOST_SPARE_BYTES)


def _figures(path: Path) -> dict[str, int]:
    rows = map(str.split, read_system_file(path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}
