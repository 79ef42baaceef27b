#!/usr/bin/env bash
# Trains a system folder for compare, enroll, verify, search and explain, from a reference population.
#
# usage: train.sh --data DATA --exp EXP --systems "NAME..." --system FOLDER [jackknife options]
#
#   --leave-out "A B"   keeps these speakers out of the system folder and its validation: use it for anyone
#                       in the case
#   --degrade "C..."    also trains and validates in these conditions, such as gsm, opus:12, noise:15+gsm or
#                       tidied; see sv-tools degrade-data --help. For stereo files, add --channel
#   --set count-ngrams.drop-words=FILE   keeps listed names and places out of the system
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

data=
exp=
system=
degrade=
channel=auto
file_sessions=false
parse_options "data exp system degrade channel file_sessions nj" "$@"
require data exp system
umask 077 # the experiment holds people's words and voices, as the system folder does

if [[ -n $degrade ]]; then
  sv-tools degrade-data --conditions "clean $degrade" --channel "$channel" --file-sessions="$file_sessions" \
    --nj "$nj" "$data" "$exp/degraded"
  data=$exp/degraded
  rest=(--by "size,degradation" ${rest[@]+"${rest[@]}"})
fi

# The jackknife validates the systems and yields their calibration. One more split fits them on everyone.
jackknife --data "$data" --exp "$exp" --nj "$nj" --file-sessions="$file_sessions" --deploy
sv-tools pack-system "$data" "$exp" "$system"
echo "System folder: $system"
