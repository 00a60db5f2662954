"""The shape of a reward program: a JSON array in, one number out, line by line."""

import json
import sys

for line in sys.stdin:
    action = json.loads(line)
    reward = -sum((a - 0.3) ** 2 for a in action)
    print(reward, flush=True)
