"""The cluster that the environment names."""

import os


def inherited_address() -> str | None:
    """`RAY_ADDRESS`, which KubeRay and `ray job submit` set, if it names a cluster to join.

    Ray also takes `local` there, for a new Ray, and a dashboard's URL, for its jobs API alone.
    """
    address = os.environ.get("RAY_ADDRESS", "").strip()
    if address in ("", "local") or address.startswith(("http://", "https://")):
        return None
    return address
