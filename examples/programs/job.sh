#!/bin/sh
# A job for --fresh: it reads its parameters from the environment, and its last line is the cost.
awk -v rate="$VIOLIN_rate" -v momentum="$VIOLIN_momentum" 'BEGIN { printf "%.12g\n", 1 + log(rate / 3e-4) ^ 2 + (momentum - 0.9) ^ 2 }'
