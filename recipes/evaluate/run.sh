#!/usr/bin/env bash
# Trains on one data directory, enrols on another, and tests on a third: one split of the jackknife's pipeline.
#
# usage: run.sh --train DATA --enroll DATA --test DATA --exp EXP --systems "NAME..." [options]
#
#   --train       the background; it shares no speaker or recording with the other sets
#   --adapt       unlabelled sides from the test's domain, of other speakers, to add to the background
#   --enroll      one set, or one for each test set; by default the test set itself
#   --test        one set, or several: repeat the option, or quote a list
#   --trials      a list for each test set; by default TEST/trials, or else each model meets each test side
#   --dev         a development test set, to calibrate and fuse on; --dev-enroll and --dev-trials are as above
#   Other options, such as --set, --by, --nj or --cmd, are those of ../jackknife/run.sh.
#
# Writes EXP/scores/NAME.txt, EXP/results.json and EXP/report.html; with several test sets, EXP/sets/SET too.
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

exp=
systems=
parse_options "exp systems" "$@"
require exp systems
hold_lock "$exp" "$@"

sets=()
others=()
for option in ${rest[@]+"${rest[@]}"}; do
  case ${option%%=*} in
    --train | --adapt | --enroll | --test | --trials) sets+=("$option") ;;
    --dev | --dev-enroll | --dev-trials | --file-sessions) sets+=("$option") ;;
    --data | --folds | --sizes | --seed) fail "${option%%=*} is for the jackknife alone. See $0 --help." ;;
    *) others+=("$option") ;;
  esac
done
rest=(${others[@]+"${others[@]}"})

sv-tools make-evaluation-data ${sets[@]+"${sets[@]}"} "$exp/data"
jackknife --data "$exp/data" --exp "$exp" --systems "$systems"
sv-tools divide-scores "$exp/data" "$exp"
