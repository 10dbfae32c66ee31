"""Run a command, then print its peak memory in MB as the last line of stderr."""

import os
import sys

_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\n{usage.ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10)}", file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
