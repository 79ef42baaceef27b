#!/usr/bin/env bash
# Redoes the experiments of Campbell et al. (2004) on a data directory with audio.
#
# usage: run.sh --data DATA --exp EXP [--size 8] [--words false] [jackknife options]
#
#   --size    the enrolment size for the table and figures; the paper's is 8
#   --words   true adds Fig. 4, on the transcripts or else on recognised words; only does Fig. 4 alone
#
# Tables and figures are written to EXP/paper.
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

data=
exp=
size=8
words=false
parse_options "data exp size words" "$@"
require data exp

languages=(en es fr it ru)
systems=()
if [[ $words != only ]]; then
  systems+=(phone-tfidf phone-tfllr phone-llr2 phone-llr3 pprlm)
  for language in "${languages[@]}"; do
    systems+=("$language=phone-tfllr:phone-decode.phones=$language")
  done
fi
[[ $words == false ]] || systems+=(word-tfllr word-llr)
jackknife --data "$data" --exp "$exp" --systems "${systems[*]}" --fuse false

# result NAME "SYSTEM..." [eval-det options]
result() {
  local name=$1 scores=() system
  for system in $2; do scores+=("$exp/scores/$system.txt"); done
  shift 2
  sv-tools eval-det --plot "$exp/paper/$name.pdf" "$@" "$exp/protocol/trials" "${scores[@]}" >"$exp/paper/$name.txt"
}

mkdir -p "$exp/paper"
if [[ $words != only ]]; then
  result table1 "phone-tfidf phone-tfllr" --only "size=$size"
  result fig2 "pprlm ${languages[*]}" --only "size=$size"
  result fig3 "pprlm phone-llr2 phone-llr3" --only "size=$size"
  result sizes pprlm --plot-kind sizes
fi
[[ $words == false ]] || result fig4 "word-tfllr word-llr" --only "size=$size"
echo "Tables and figures: $exp/paper"
