#!/usr/bin/env bash
# Word systems on the Switchboard-1 transcripts.
#
# usage: run.sh --corpus DIR --tables DIR [--exp exp/switchboard] [jackknife options]
#
#   --corpus   OpenSLR 5's switchboard_word_alignments.tar.gz, unpacked
#   --tables   a folder with LDC's call_con_tab.csv and caller_tab.csv (documentation of LDC97S62)
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

corpus=
tables=
exp=exp/switchboard
systems="word-llr word-tfidf word-tfllr word word-timing"
parse_options "corpus tables exp systems" "$@"
require corpus tables

sv-tools prepare-data --corpus switchboard --table "$tables" "$corpus" "$exp/data"
jackknife --data "$exp/data" --exp "$exp" --systems "$systems"
