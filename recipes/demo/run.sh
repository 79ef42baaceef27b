#!/usr/bin/env bash
# Makes a small corpus of synthetic speech, and runs the jackknife on it.
#
# usage: run.sh [--exp exp/demo] [jackknife options]
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

exp=exp/demo
nj=2
parse_options "exp nj" "$@"

[[ -f $exp/data/record.json ]] || sv-tools make-demo-data "$exp/data"
jackknife --data "$exp/data" --exp "$exp" --nj "$nj" \
  --systems "word-tfllr word word-timing phone-tfllr pprlm units glds glds-nap acoustic" \
  --set "train-units.units=24 train-gmm.gaussians=16"
