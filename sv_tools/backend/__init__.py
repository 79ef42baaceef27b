"""Weighting, NAP, SVMs, scoring and fusion, for sparse and dense vectors alike."""
