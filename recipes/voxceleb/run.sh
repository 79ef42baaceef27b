#!/usr/bin/env bash
# A fixed evaluation on one of VoxCeleb's trial lists. Speakers that the list does not name are the background.
#
# usage: run.sh --corpus DIR --trials FILE [--exp exp/voxceleb] [jackknife options]
#
#   --corpus   a folder with the development and test audio below it, as idNNNNN/VIDEO/NNNNN.wav
#   --trials   a list of `1|0 enrolment test` lines, such as veri_test2.txt
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

corpus=
trials=
exp=exp/voxceleb
systems=acoustic
parse_options "corpus trials exp systems" "$@"
require corpus trials

sv-tools prepare-data --corpus voxceleb --table "$trials" "$corpus" "$exp/data"
jackknife --data "$exp/data" --exp "$exp" --systems "$systems"
