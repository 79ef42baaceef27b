"""Job arrays, here or on Slurm, and the sharing of work between their jobs."""
