#!/usr/bin/env bash
# Attacks an anonymiser with several attackers, and reports the strongest.
#
# usage: run.sh --original DATA --anonymised DATA --exp EXP [options]
#        run.sh --train DATA --enroll DATA --test DATA --exp EXP
#               --anonymised-train DATA --anonymised-enroll DATA --anonymised-test DATA [options]
#
# The first form is a jackknife. The second takes the sets of ../evaluate/run.sh, with its --trials and --dev,
# and an anonymised copy of each. Both versions have the same side ids.
#
#   --systems     by default acoustic, embedding, word and word-timing, wherever both versions have their input
#   --attackers   by default all: unprotected ignorant lazy-informed semi-informed informed augmented
#   Other options, such as --folds, --set or --nj, are those of ../jackknife/run.sh.
#
# Writes EXP/audit.html and EXP/audit.json, and each attacker's experiment in EXP/ATTACKER.
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

original=
anonymised=
exp=
systems=
attackers=
folds=auto
sizes=1,2,4,8,16
seed=0
file_sessions=false
stop_stage=6
parse_options "original anonymised exp systems attackers folds sizes seed file_sessions stop_stage" "$@"
require exp

original_sets=()
anonymised_sets=()
others=()
for option in ${rest[@]+"${rest[@]}"}; do
  name=${option%%=*}
  case $name in
    --train | --enroll | --test | --dev | --dev-enroll)
      [[ " ${rest[*]}" == *" --anonymised-${name#--}="* ]] || fail "$name needs its copy, --anonymised-${name#--}."
      original_sets+=("$option")
      ;;
    --anonymised-*)
      [[ " ${rest[*]}" == *" --${name#--anonymised-}="* ]] || fail "$name needs its original, --${name#--anonymised-}."
      anonymised_sets+=("--${option#--anonymised-}")
      ;;
    --trials | --dev-trials) original_sets+=("$option") anonymised_sets+=("$option") ;;
    --data) fail "--data is the jackknife's option. Give --original and --anonymised; see $0 --help." ;;
    *) others+=("$option") ;;
  esac
done
rest=(${others[@]+"${others[@]}"})
((${#original_sets[@]})) || require original anonymised
hold_lock "$exp" "$@"

if ((${#original_sets[@]})); then
  [[ -z $original$anonymised ]] || fail "Give either --original and --anonymised, or fixed sets. See $0 --help."
  original=$exp/joined/original anonymised=$exp/joined/anonymised
  sv-tools make-evaluation-data --file-sessions="$file_sessions" "${original_sets[@]}" "$original"
  sv-tools make-evaluation-data --file-sessions="$file_sessions" "${anonymised_sets[@]}" "$anonymised"
fi

# One protocol serves every attacker, each of which takes its sides from one version or the other.
sv-tools make-protocol --folds "$folds" --sizes "$sizes" --seed "$seed" --file-sessions="$file_sessions" \
  "$original" "$exp/protocol"
sv-tools make-audit-data --attackers "$attackers" "$exp/protocol" "$original" "$anonymised" "$exp"

# They share EXP/work, so only the first runs the front ends.
while read -r -u 8 attacker; do
  echo "== $attacker"
  jackknife --data "$exp/$attacker/data" --exp "$exp/$attacker" --systems "${systems:-$(<"$exp/plan/systems")}" \
    --find-copies=false --stop-stage "$stop_stage"
done 8<"$exp/plan/attackers"

if ((stop_stage >= 6)); then
  echo "== The audit"
  sv-tools report-audit "$exp"
fi
