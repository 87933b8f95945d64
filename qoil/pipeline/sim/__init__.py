"""Simulators as the robot, and a simulated operator."""

import logging
import os
import sys
from contextlib import suppress

# torch imports this when it first needs it. After Mesa has rendered, their two copies of LLVM would clash and crash.
with suppress(ImportError):
    import triton  # noqa: F401

if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")  # renders without a display
    os.environ.setdefault("LP_NUM_THREADS", "0")  # on frames this small, Mesa's own threads cost more than they save
# robosuite warns on import about robots that we do not use, and logs every reset.
logging.getLogger("robosuite_logs").addFilter(lambda record: record.levelno >= logging.ERROR)
