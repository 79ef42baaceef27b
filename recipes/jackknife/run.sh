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
#   --stage     0 protocol, 1 plan, 2 front ends, 3 splits, 4 pooling, 5 fusion, 6 report
#   Other options, such as --folds, --file-sessions or --by-gender, go to sv-tools make-protocol.
#
# Writes EXP/scores/NAME.txt, EXP/scores/fusion.txt, EXP/results.json and EXP/report.html.
# Running again redoes only what is missing or stale. ../plain/run.sh is the same method, written out.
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
[[ $nj =~ ^[1-9][0-9]*$ ]] || fail "--nj takes a whole number from 1."
runner=()
eval "runner=(${cmd:-sv-tools run-local})" || fail "--cmd '$cmd' is not a command. Close its quotes."

hold_lock "$exp" "$@"

# Stages 0 and 1 always run, since they are what notices a changed input.
# 0: folds, models and trials, and a split for each fold. Looking for copies in the audio is work for jobs.
[[ ! -f $data/wav.scp ]] || rest+=(--nj "$nj" --cmd "${cmd:-sv-tools run-local}")
mkdir -p "$exp/log"
OMP_NUM_THREADS=$((nj > 1 ? 2 : 1)) sv-tools make-protocol ${rest[@]+"${rest[@]}"} "$data" "$exp/protocol"
((stop_stage >= 1)) || exit 0

# 1: scripts of sv-tools commands, for the steps that are missing or stale.
sv-tools plan --systems "$systems" --set "$set" --conf "$recipes/../conf/systems" --by "$by" --fuse="$fuse" \
  ${fusion:+--fusion "$fusion"} --nj "$nj" --stage "$stage" --stop-stage "$stop_stage" "$data" "$exp"

# 2 to 6: each wave is one job array, with the memory that it needs unless --cmd gives its own.
# $job is JOB, or another word if a path holds that one.
while read -r -u 9 wave jobs memory threads job; do
  echo "$wave: $jobs of $exp/plan/$wave/$job.sh" >&2
  request=("${runner[@]}")
  [[ $cmd == *--mem* ]] || request+=(--mem "$memory")
  ((threads == 1)) || [[ $cmd == *--num-threads* ]] || request+=(--num-threads "$threads")
  status=0
  "${request[@]}" "$job=1:$jobs" "$exp/log/$wave.$job.log" \
    "$(command -v sv-tools)" run "$exp/plan/$wave/$job.sh" </dev/null || status=$?
  sv-tools check-wave "$exp" "$wave" "$status"
done 9<"$exp/plan/waves"

sv-tools tidy "$exp"
if ((stage <= 6 && 6 <= stop_stage)); then sv-tools show-results "$exp"; fi
