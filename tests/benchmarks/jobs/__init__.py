"""Jobs through crashes, and a large batch beside interactive calls: `python -m tests.benchmarks.jobs`."""
