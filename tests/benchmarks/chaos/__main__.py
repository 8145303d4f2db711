"""`python -m tests.benchmarks.chaos`, or `make chaos`. Exits with 1 if a promise was broken."""

import argparse
import asyncio
import contextlib
import io
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.chaos.run import run_chaos


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.chaos")
    parser.add_argument("--seed", type=int, default=os.environ.get("SEED", "1"))
    parser.add_argument("--calls", type=int, default=5000)
    parser.add_argument("--faults", type=int, default=18)
    options = parser.parse_args()
    if not 1 <= options.faults <= options.calls:
        parser.error("--faults must be at least 1, and at most --calls")
    for name in [name for name in os.environ if name.upper().startswith(("FAIRLANE_", "OTEL_"))]:
        del os.environ[name]
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "*"

    folder, began = Path(tempfile.mkdtemp(prefix="fairlane-chaos-")), time.monotonic()
    print(f"Seed {options.seed}: {options.calls} keyed calls, {options.faults} faults. Logs: {folder}", flush=True)
    with contextlib.redirect_stdout(io.StringIO()):  # replicas print their logs as they close
        run = run_chaos(folder, seed=options.seed, calls=options.calls, fault_count=options.faults, lease_s=2)
        report = asyncio.run(run)
    print(f"{report}\n{'Passed' if report.passed else 'FAILED'} in {time.monotonic() - began:.0f} s")
    if not report.passed:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
