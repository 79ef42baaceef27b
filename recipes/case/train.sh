#!/usr/bin/env bash
# Trains a system folder for enroll, verify and explain, from a reference population.
#
# usage: train.sh --data DATA --exp EXP --systems "NAME..." --system FOLDER [jackknife options]
#
#   --leave-out "A B"   keeps these speakers out of everything: use it for anyone in the case
#   --set count-ngrams.drop-words=FILE   keeps listed names and places out of the system
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

data=
exp=
system=
parse_options "data exp system" "$@"
require data exp system

# The jackknife validates the systems and yields their calibration. One more split fits them on everyone.
jackknife --data "$data" --exp "$exp" --deploy
sv-tools pack-system "$data" "$exp" "$system"
echo "System folder: $system"
