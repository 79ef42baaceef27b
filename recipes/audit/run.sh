#!/usr/bin/env bash
# Asks whether anonymised speech gives its speakers away: enrol on the original, test on the anonymised.
#
# usage: run.sh --original DATA --anonymised DATA --exp EXP --systems "NAME..." [jackknife options]
#
# Both directories have the same side ids. It runs two attackers: an ignorant one, whose background is
# original speech, and an informed one, whose background is half anonymised. Report the stronger.
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

original=
anonymised=
exp=
systems=
folds=auto
sizes=1,2,4,8,16
seed=0
file_sessions=false
parse_options "original anonymised exp systems folds sizes seed file_sessions" "$@"
require original anonymised exp systems

sv-tools make-protocol --folds "$folds" --sizes "$sizes" --seed "$seed" --file-sessions="$file_sessions" \
  "$original" "$exp/protocol"
for attacker in ignorant informed; do
  echo "== The $attacker attacker"
  sv-tools make-audit-data --informed="$([[ $attacker == informed ]] && echo true || echo false)" \
    "$exp/protocol" "$original" "$anonymised" "$exp/$attacker/data"
  jackknife --data "$exp/$attacker/data" --exp "$exp/$attacker" --systems "$systems"
done
