import argparse
import gc
import os
import sys

import uvloop

from tests.benchmarks.figures import report
from tests.benchmarks.jobs import batch, kill
from tests.support.provider import KEY, KEY_ENV


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.jobs")
    parser.add_argument("part", nargs="?", choices=["kill", "batch"], help="by default, both")
    parser.add_argument("--jobs", type=int, default=2000, help="in the kill part")
    parser.add_argument("--lines", type=int, default=50_000, help="in the batch part")
    options = parser.parse_args()
    os.environ[KEY_ENV] = KEY
    gc.disable()  # the provider lives in this process, and a pause of its own would be blamed on the gateway

    all_met = True
    for name, part, size in (("kill", kill, options.jobs), ("batch", batch, options.lines)):
        if options.part in (None, name):
            all_met &= report(part.__doc__, uvloop.run(part.measure(size)))
    return 0 if all_met else 1


sys.exit(main())
