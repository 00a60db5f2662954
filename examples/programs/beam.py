"""A reward program with constraints: the area of a beam's section, whose stress and deflection have limits."""

import json
import sys

for line in sys.stdin:
    width, height = json.loads(line)
    stress, deflection = 6 / (width * height**2), 8 / (width * height**3)
    print(json.dumps({"reward": width * height, "inequalities": [stress - 1, deflection - 0.5]}), flush=True)
