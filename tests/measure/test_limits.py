"""The memory guard reads the control group, and a new site waits for the teardown of a dead sweep's."""

import subprocess
import threading

import pytest

from autotune.core.trial import Site
from autotune.measure import quota
from autotune.measure.process.handle import Keeper

GIB = 1 << 30


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "usage", "cache"),
    [
        ("0::/jobs/one", "jobs", "memory.max", "memory.current", "inactive_file"),
        (
            "4:memory:/hosts-name",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_active_file",
        ),
    ],
)
def test_the_memory_guard_reads_the_control_group(
    monkeypatch, tmp_path, membership, folder, limit, usage, cache
):
    monkeypatch.setattr(quota, "CGROUPS", tmp_path)
    monkeypatch.setattr(quota, "MEMBERSHIPS", tmp_path / "memberships")
    (tmp_path / "memberships").write_text(membership)
    group = tmp_path / folder
    group.mkdir()
    (group / limit).write_text(f"{2 * GIB}\n")
    (group / usage).write_text(f"{2 * GIB - 4096}\n")
    (group / "memory.stat").write_text(f"{cache} {GIB}\n")
    assert quota.memory_nearly_gone() is None
    (group / "memory.stat").write_text(f"{cache} 4096\n")
    assert "2 GB" in quota.memory_nearly_gone()
    assert quota.quota_memory_gb() == 2


def test_setup_waits_for_the_teardown_of_a_killed_sweep_but_not_for_a_live_one(tmp_path):
    def site(driver):
        steps = (("sh", "-c", "echo up >> log"), ("sh", "-c", "sleep 0.3; echo down >> log"))
        return Site(*steps, str(tmp_path), {}, timeout=30, name=str(tmp_path), driver=driver)

    with subprocess.Popen(["sleep", "60"]) as driver, Keeper() as old, Keeper() as beside, Keeper() as new:
        old.run(site(driver.pid))
        beside.run(site(None))
        driver.kill()
        driver.wait()
        # As under Ray, the old keeper hears of it only later.
        closing = threading.Timer(0.5, old.close)
        closing.start()
        new.run(site(None))
        closing.join()
        assert (tmp_path / "log").read_text().split() == ["up", "up", "down", "up"]
