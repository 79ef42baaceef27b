"""Phone HMMs, decoding, clean-up, n-grams and timing."""
