"""Benchmarks and the soak. docs/performance.md has their methods and figures."""
