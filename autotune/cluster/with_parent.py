"""A script that becomes the Ray agent in its arguments, which Linux then kills when its parent dies."""

import ctypes
import os
import signal
import sys

_SET_PARENT_DEATH_SIGNAL = 1

if __name__ == "__main__":
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    # Ray's agents are told their address, but would probe a route to the internet for it all the same.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.execv(sys.argv[1], sys.argv[1:])
