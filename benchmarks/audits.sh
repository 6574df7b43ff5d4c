#!/bin/sh
# The audits in docs/papers.md: audits.sh DATA FOLDER [OPTIONS]. The same command resumes.
set -eu
data=$1 folder=$2
shift 2
common="--rows 10000 --target income --repeats 2 $*"

audit() {
    name=$1
    shift
    cdgmc audit "$data/adult/data.csv.gz" -o "$folder/$name" $common "$@"
}

for noise in 0.5 1 3 5; do
    audit "dpctgan-$noise" --model dpctgan --noise-multiplier $noise --every 25 --shadows 8
done
audit ctgan --model ctgan --epochs 125 --every 25
audit autoregressive --every 3
# Five steps an epoch, to see it at the low utilities that CTGAN reaches.
audit autoregressive-early --batch-size 2000 --epochs 6 --every 1
audit autoregressive-private --epsilon 3 --every 5
