"""Cepstra, speech detection, GLDS and Gaussian mixtures."""
