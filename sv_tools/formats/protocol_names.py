"""Names within a protocol. Planning needs them, so nothing heavy is imported here."""

ADAPTATION = "adaptation"  # the label that only background sides from the test's domain have
DEVELOPMENT_TRIALS = "dev-trials"  # in a fixed evaluation's protocol, those that calibration learns from
SET = "set"  # the column of a protocol's trials that names each one's test set, where there are several
TITLE = "protocol/title"  # what the report calls the data, if not by the name of its folder
