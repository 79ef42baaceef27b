# shellcheck shell=bash
# How jobs are run, unless a recipe is given --cmd. Any runner that follows Kaldi's
# `CMD JOB=1:N LOG COMMAND...` convention works. For example:
#   sv-tools run-slurm --mem 4G --time 2:00:00 --partition mine --max-jobs-run 20
#   utils/queue.pl --mem 4G
# shellcheck disable=SC2034
cmd="sv-tools run-local"
nj=1
