"""Runs a command, and prints its CPU-seconds, peak MB and seconds, as `time` would.

Linux starts a child's peak memory at its parent's, so a command needs this small parent.
"""

import json
import os
import subprocess
import sys
import time

start = time.perf_counter()
process = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, used = os.wait4(process.pid, 0)
took = time.perf_counter() - start
print(json.dumps([used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, took]))
sys.exit(os.waitstatus_to_exitcode(status))
