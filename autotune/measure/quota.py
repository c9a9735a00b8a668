"""The CPU quota of this process's control group."""

from pathlib import Path

from autotune.measure.accelerators import read_system_file

CGROUPS, MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def quota_cores() -> int | None:
    """The tightest limit on the group or on one above it, in whole cores; None without one."""
    limits = []
    for line in read_system_file(MEMBERSHIPS).splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        # A container may be told the host's name for its group, and have that group mounted as the root.
        for folder in (group, *group.parents):
            if not controllers:
                limits.append(_cores(CGROUPS / folder, "cpu.max"))
            elif "cpu" in controllers.split(","):
                limits += [
                    _cores(CGROUPS / mount / folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
                    for mount in {"cpu", controllers}
                ]
    return min(filter(None, limits), default=None)


def _cores(folder: Path, *files: str) -> int | None:
    quota, _, period = " ".join(read_system_file(folder / name) for name in files).partition(" ")
    return max(1, int(quota) // int(period)) if quota.isdigit() and period.isdigit() else None
