"""Making data directories: from users' files, from published corpora, for audits and for the demo."""
