#!/usr/bin/env bash
# Audio systems on LibriSpeech. Its text is read from books, so word systems mean nothing on it.
#
# usage: run.sh --corpus DIR [--exp exp/librispeech] [jackknife options]
#
#   --corpus   OpenSLR 12, unpacked: the LibriSpeech folder, or one subset in it
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

corpus=
exp=exp/librispeech
systems="glds-nap acoustic"
parse_options "corpus exp systems" "$@"
require corpus

sv-tools prepare-data --corpus librispeech "$corpus" "$exp/data"
jackknife --data "$exp/data" --exp "$exp" --systems "$systems"
