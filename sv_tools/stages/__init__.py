"""The stages: each reads files, calls numeric code and returns what to store."""
