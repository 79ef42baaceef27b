#!/usr/bin/env bash
# NIST's jackknife with every stage written out: a GLDS SVM with NAP (2005), a phone SVM (2004), and their fusion.
#
# usage: run.sh --data DATA --exp EXP [--nj N] [--cmd CMD] [--stage N] [options of make-protocol]
#
# Copy it, and change or add any line. A stage whose output is up to date does nothing. Its scores are those of
# ../jackknife/run.sh --systems "glds-nap phone-tfllr".
# shellcheck source=recipes/common.sh
. "$(dirname "$0")/../common.sh"

data=
exp=
stage=0
parse_options "data exp stage nj cmd" "$@"
require data exp
conf=$recipes/../conf

if ((stage <= 0)); then
  # Deal the speakers into folds. Each fold's split has the other folds as its background.
  sv-tools make-protocol --nj "$nj" --cmd "$cmd --mem 2G" ${rest[@]+"${rest[@]}"} "$data" "$exp/protocol"
fi

if ((stage <= 1)); then
  # How a voice sounds: the mean monomials of its cepstra.
  sv-tools extract-mfcc --nj "$nj" --cmd "$cmd --mem 2G" "$data" "$exp/mfcc"
  sv-tools expand-glds --nj "$nj" --cmd "$cmd --mem 2G" --degree=3 "$exp/mfcc" "$exp/glds"
fi

if ((stage <= 2)); then
  # What it says: n-grams of the phones that an English recogniser hears.
  sv-tools extract-mfcc --nj "$nj" --cmd "$cmd --mem 2G" --config="$conf/phones.conf" "$data" "$exp/mfcc-phones"
  sv-tools phone-decode --nj "$nj" --cmd "$cmd --mem 2G" --gender-dependent=false --penalty=-6 \
    en "$exp/mfcc-phones" "$exp/decoded"
  sv-tools clean-phones "$exp/mfcc-phones" "$exp/decoded" "$exp/phones"
  sv-tools count-ngrams --orders=1,2 "$exp/phones" "$exp/counts"
fi

if ((stage <= 3)); then
  # For each fold: fit on its background, train an SVM for each of its models, and score its trials.
  for split in "$exp"/protocol/splits/*; do
    fold=$exp/folds/${split##*/}

    sv-tools weight --scheme=rms "$split" "$exp/glds" "$fold/scaled"
    sv-tools train-nap --cmd "$cmd --mem 4G" --beta=1 "$split" "$fold/scaled" "$fold/projected"
    sv-tools train-svm --nj "$nj" --cmd "$cmd --mem 4G" "$split" "$fold/projected" "$fold/glds-models"
    sv-tools score "$split" "$fold/glds-models" "$fold/projected" "$fold/glds-nap.txt"

    sv-tools weight --scheme=tfllr "$split" "$exp/counts" "$fold/weighted"
    sv-tools train-svm --nj "$nj" --cmd "$cmd --mem 4G" "$split" "$fold/weighted" "$fold/phone-models"
    sv-tools score "$split" "$fold/phone-models" "$fold/weighted" "$fold/phone-tfllr.txt"
  done
fi

if ((stage <= 4)); then
  # Pool the folds' scores, and fuse each fold by what the other folds teach.
  for system in glds-nap phone-tfllr; do
    scores=()
    for split in "$exp"/protocol/splits/*; do scores+=("$exp/folds/${split##*/}/$system.txt"); done
    sv-tools pool-scores "${scores[@]}" "$exp/scores/$system.txt"
  done
  sv-tools fuse --protocol "$exp/protocol" "$exp"/scores/{glds-nap,phone-tfllr}.txt "$exp/scores/fusion.txt"
fi

sv-tools eval-det "$exp/protocol/trials" "$exp"/scores/{glds-nap,phone-tfllr,fusion}.txt
# EER % on LibriSpeech through simulated telephones (libri-tel in docs/results.md):
#   enrolment sides       1       2       4
#   glds-nap           8.74    6.09    3.21
#   phone-tfllr       24.67   18.08   12.32
#   fusion             8.45    6.03    3.35
