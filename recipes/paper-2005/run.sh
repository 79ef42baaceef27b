#!/usr/bin/env bash
# Redoes the experiments of Solomonoff, Campbell and Boardman (2005) on a data directory with audio.
#
# usage: run.sh --data DATA --exp EXP [--corank 128] [--size 1] [jackknife options]
#
#   --corank   for the tables; Fig. 1 halves it down to 1
#   --size     the enrolment size
#
# DATA needs side2channel, for at least some sides of each channel: a GMM classifier labels the rest.
# Add --by-gender to train each gender by itself. Tables and figures are written to EXP/paper.
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

data=
exp=
corank=128
size=1
parse_options "data exp corank size" "$@"
require data exp

# variant NAME ALPHA,BETA,GAMMA CORANK [CHANGE]
systems=(glds)
variant() {
  local alpha beta gamma
  IFS=, read -r alpha beta gamma <<<"$2"
  systems+=("$1=glds-nap-channel:train-nap.alpha=$alpha:train-nap.beta=$beta:train-nap.gamma=$gamma:train-nap.corank=$corank:trim-nap.corank=$3${4:+:$4}")
}

# Fig. 1, at the paper's weights and again with W_ss alone. All of a sweep's coranks trim one projection,
# so it takes one eigendecomposition a fold.
sweep=()
ss_sweep=()
for ((kept = corank; ; kept /= 2)); do
  variant "corank-$kept" 1,8,1 "$kept"
  sweep+=("$exp/scores/corank-$kept.txt")
  variant "ss-corank-$kept" 0,1,0 "$kept"
  ss_sweep+=("$exp/scores/ss-corank-$kept.txt")
  ((kept > 0)) || break
done

# Table 1, and again with each term divided by its number of pairs.
survey=("$exp/scores/glds.txt")
for weights in 0,1,0 1,1,0 10,1,1 10,10,1 10,1,0 1,0,0 1,10,0 1,1,1 10,1,10 1,0,1 1,10,1 0,10,1 1,1,10 1,10,10 0,0,1 0,1,10 0,1,1; do
  variant "nap-${weights//,/-}" "$weights" "$corank"
  variant "normalised-${weights//,/-}" "$weights" "$corank" train-nap.normalise=true
  survey+=("$exp/scores/"{nap,normalised}"-${weights//,/-}.txt")
done

# Section 3.1.
variant corank-one 1,0,0 1
variant channel-means 1,0,0 1 train-nap.channel-means=true

jackknife --data "$data" --exp "$exp" --systems "${systems[*]}" --fuse false --by size

result() {
  local name=$1
  shift
  sv-tools eval-det --only "size=$size" "$@" >"$exp/paper/$name.txt"
}

mkdir -p "$exp/paper"
trials=$exp/protocol/trials
by=$([[ -f $data/spk2gender ]] && echo gender || echo size)
result fig1 --by "$by" --plot "$exp/paper/fig1.pdf" --plot-kind sweep "$trials" "${sweep[@]}"
result fig1-ss --by "$by" --plot "$exp/paper/fig1-ss.pdf" --plot-kind sweep "$trials" "${ss_sweep[@]}"
result table1 "$trials" "${survey[@]}"
result fig2 --plot "$exp/paper/fig2.pdf" "$trials" "$exp/scores/"{glds,nap-0-1-0,nap-1-0-0}.txt
result table2 --by channel "$trials" "$exp/scores/"{glds,nap-1-0-0}.txt
result means "$trials" "$exp/scores/"{glds,corank-one,channel-means}.txt
echo "Tables and figures: $exp/paper"
