# shellcheck shell=bash
# Sourced by every recipe, before its settings block.
set -euo pipefail

recipes=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=recipes/cmd.sh
. "$recipes/cmd.sh"

fail() {
  echo "Error: $*" >&2
  exit 1
}

# A checkout's own environment serves when no other has been activated.
command -v sv-tools >/dev/null || PATH=$recipes/../.venv/bin:$PATH
command -v sv-tools >/dev/null || fail "sv-tools is not on the PATH. Activate the environment that it is installed in."

# parse_options "NAME..." ARGUMENT...
# Sets each named variable from --name VALUE or --name=VALUE. Other options are kept in the array `rest`.
parse_options() {
  local known=" $1 " name value
  shift
  rest=()
  while (($#)); do
    case $1 in
      -h | --help) sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" && exit ;;
      --*=*) name=${1%%=*} value=${1#*=} && shift ;;
      --*) if [[ ${2---} == --* ]]; then name=$1 value=true && shift; else name=$1 value=$2 && shift 2; fi ;;
      *) fail "'$1' is not an option. Quote lists, as in --systems \"word glds\"; see $0 --help." ;;
    esac
    local variable=${name#--}
    variable=${variable//-/_}
    if [[ $known == *" $variable "* ]]; then printf -v "$variable" %s "$value"; else rest+=("$name=$value"); fi
  done
}

require() {
  local name
  for name; do
    [[ -n ${!name} ]] || fail "--${name//_/-} is needed. See $0 --help."
  done
}

# hold_lock EXP ARGUMENT...
# Starts the recipe again under the experiment folder's lock, unless it has that already.
hold_lock() {
  [[ ${SV_TOOLS_LOCKED-} == "$1" ]] || SV_TOOLS_LOCKED=$1 exec sv-tools lock "$1" bash "$0" "${@:2}"
}

# Runs the jackknife, with the options that the calling recipe did not take for itself.
jackknife() {
  "$recipes/jackknife/run.sh" "$@" ${rest[@]+"${rest[@]}"}
}
