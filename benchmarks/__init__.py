"""Measures this project beside Olive and OpenVINO. See docs/benchmarks.md."""
