"""Print how many forward passes the k-th derivative along a direction costs. The limit is 1.5 (k + 1)."""

import argparse
import json
import tempfile
from pathlib import Path

import harness

ORDERS = range(7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server")
    parser.add_argument("--sizes", default="16,512,512,512,1", help="of the layers of a tanh net")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    sizes = [int(size) for size in options.sizes.split(",")]
    arrays = [*harness.layers(sizes), *(harness.normal(options.batch, sizes[0]) for _ in range(2))]
    with tempfile.TemporaryDirectory() as folder:
        servers = [harness.Violin([options.server, "cpu", "derivative", f"{k},{options.sizes}"], arrays, Path(folder)) for k in ORDERS]
        seconds = harness.medians(servers, options.rounds)
        for server in servers:
            server.process.communicate()
    passes, limits = {str(k): seconds[k] / seconds[0] for k in ORDERS[1:]}, {str(k): 1.5 * (k + 1) for k in ORDERS[1:]}
    report = {"name": "forward-passes", "by_order": passes, "limits": limits, "forward_seconds": seconds[0], "sizes": options.sizes, "batch": options.batch}
    print(json.dumps(harness.rounded(report)))


if __name__ == "__main__":
    main()
