"""The experiments that the paper lacks. Run each as ``python -m benchmarks.experiments.NAME``; see its ``--help``."""
