"""The first process in the namespaces that `run` makes: sets them up, and runs pytest there."""

import fcntl
import os
import socket
import struct
import sys

SIOCSIFFLAGS = 0x8914
IFF_UP = 1

with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
# Hadoop and Spark reach themselves by the machine's name.
socket.sethostname("localhost")

pytest = os.spawnv(os.P_NOWAIT, sys.executable, [sys.executable, "-m", "pytest", *sys.argv[1:]])
while True:
    # Orphans come here too, and YARN takes one that nobody has waited for to be alive.
    child, status = os.wait()
    if child == pytest:
        sys.exit(os.waitstatus_to_exitcode(status))
