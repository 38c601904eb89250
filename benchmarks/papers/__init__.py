"""The experiments of the TR-RVFL and TELM papers. Run them with benchmarks/learn_papers.py."""
