"""Cold generation from the largest OpenAPI descriptions, and the first use of what it writes."""

import gzip
import sys
from collections.abc import Iterator
from pathlib import Path

from catalogs import SHARED
from generating import PEER, cold, models_only
from measure import Row, interleaved, run_python
from starting import IMPORT, timer

_FIRST_CUSTOMER = """
from out import Toolkit
from out.models import Customer
from out.post_customers import PostCustomersArgs
class Session:
    def execute(self, name, arguments, context):
        address, settings = {"city": "Delft"}, {"footer": None}
        plain = {"id": "cus_1", "object": "customer", "created": 1, "livemode": False}
        return plain | {"address": address, "invoice_settings": settings}
customer = Toolkit(Session()).post_customers.call(PostCustomersArgs())
assert isinstance(customer, Customer) and customer.address.city == "Delft"
"""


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
        if name == "stripe.yaml":
            yield _first_typed_call(folder)


def _first_typed_call(folder: Path) -> Row:
    run_python("-m", "compileall", "-q", "out", "models", cwd=folder)
    ours = timer(folder, IMPORT, _FIRST_CUSTOMER)
    pairs = interleaved(5, ours, timer(folder, IMPORT, "from models import Customer"))
    return Row("Import, and a first `Customer` from Stripe", "importing its models", "ms", pairs)


def _megabytes(path: Path) -> float:
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file()) / 1e6
