"""Job runners that follow Kaldi's $cmd convention. They run shell commands, and know nothing of stages."""
