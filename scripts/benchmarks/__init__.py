"""One module for each row of docs/performance.md. `scripts/bench.py` runs them."""
