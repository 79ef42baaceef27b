#!/usr/bin/env bash
# Evaluates systems on a data directory, by NIST's jackknife or by the protocol in DATA/protocol.
#
# usage: run.sh --data DATA --exp EXP --systems "NAME..." [--nj N] [--cmd CMD] [--stage N] [--stop-stage N]
#
#   --systems   names from conf/systems, or paths ending in .conf; ALIAS=NAME:STAGE.OPTION=VALUE makes a variant
#   --set       changes to every system, as in "train-nap.corank=32 extract-mfcc.channel=A"
#   --by        the report's breakdowns, as in size,gender,topic
#   --fuse      false skips calibration and fusion
#   --fusion    a fusion from train-fusion, for a fixed evaluation
#   Other options, such as --folds, --distinct or --by-gender, go to sv-tools make-protocol.
#
# Writes EXP/scores/NAME.txt, EXP/scores/fusion.txt, EXP/results.json and EXP/report.html.
# Running again redoes only what is missing or stale.
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

data=
exp=
systems=
set=
by=auto
fuse=true
fusion=
stage=0
stop_stage=6
parse_options "data exp systems set by fuse fusion stage stop_stage nj cmd" "$@"
require data exp systems
[[ $stage$stop_stage =~ ^[0-9]{2,}$ ]] || fail "--stage and --stop-stage take a number from 0 to 6."

[[ ${SV_TOOLS_LOCKED-} == "$exp" ]] || SV_TOOLS_LOCKED=$exp exec sv-tools lock "$exp" bash "$0" "$@"

wanted() { ((stage <= $1 && $1 <= stop_stage)); }

# Stages 0 and 1 always run: they are quick, and they are what notices a changed input.
# 0: folds, models and trials, and a split for each fold.
sv-tools make-protocol ${rest[@]+"${rest[@]}"} "$data" "$exp/protocol"
((stop_stage >= 1)) || exit 0

# 1: which steps are missing or stale.
sv-tools plan --systems "$systems" --set "$set" --conf "$recipes/../conf/systems" \
  --by "$by" --fuse="$fuse" ${fusion:+--fusion "$fusion"} "$data" "$exp"

phases=()

# 2: front ends, which fit nothing and serve every split.
if wanted 2; then phases+=(shared); fi

# 3: for each split, fit transforms on its background, train its models and score its trials.
if wanted 3; then phases+=(splits); fi

# 4: combine each system's streams, and pool the splits' scores.
if wanted 4; then phases+=(systems); fi

# 5: calibrate and fuse each fold, by what the other folds teach.
if wanted 5; then phases+=(fusion); fi

# 6: results and report.
if wanted 6; then phases+=(report); fi

# One job array runs them all, so a cluster's queue is joined once. A step starts when its inputs are there.
sv-tools run-phase --nj "$nj" --cmd "$cmd" "$exp" ${phases[@]+"${phases[@]}"}
if wanted 6; then sv-tools show-results "$exp"; fi
