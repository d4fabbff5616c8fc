"""Many runs, one answer: sweeps, searches, comparisons and baselines."""
