"""Cold generation from the largest OpenAPI descriptions."""

import gzip
import sys
from collections.abc import Iterator
from pathlib import Path

from catalogs import SHARED
from generating import PEER, cold, models_only
from measure import Row


def rows(folder: Path) -> Iterator[Row]:
    # Stripe's schemas have dots in their names, so the peer writes a folder of modules.
    for name, out in (("github.json", "models.py"), ("stripe.yaml", "models")):
        packed = SHARED / "openapi" / "specs" / f"{name}.gz"
        if not packed.is_file():
            print(f"Skipped {name}: it is not in ../shared/openapi/specs.", file=sys.stderr)
            continue
        (file := folder / name).write_bytes(gzip.decompress(packed.read_bytes()))
        # No round to warm up: each is so long that starting does not count.
        rounds = [(cold(file, folder), models_only(file, folder, "openapi", out)) for _ in range(3)]
        times = [(ours.seconds, peer.seconds) for ours, peer in rounds]
        yield Row(f"Cold `generate`, OpenAPI {name}", PEER, "s", times)
        memory = [(ours.megabytes, peer.megabytes) for ours, peer in rounds]
        yield Row(f"Its peak memory, OpenAPI {name}", PEER, "MB", memory)
        written = [(_megabytes(folder / "out"), _megabytes(folder / out))] * len(rounds)
        yield Row(f"Its output, OpenAPI {name}", PEER, "MB", written)


def _megabytes(path: Path) -> float:
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file()) / 1e6
