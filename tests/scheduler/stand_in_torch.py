"""A package named torch with just what pctl asks about GPUs, for machines that have none."""

import os

_SOURCE = """
import os, types

cards, broken = CARDS, BROKEN
names = os.environ.get("CUDA_VISIBLE_DEVICES")
if names is not None:
    by_name = {name: card for at, card in enumerate(cards) for name in (str(at), card[0])}
    found = list(map(by_name.get, names.split(",")))
    cards = found[: found.index(None)] if None in found else found
    cards = cards[:1] if "MIG-" in names else cards

def init():
    if broken or not cards:
        raise RuntimeError(broken or "No CUDA GPUs are available")

def properties(index):
    return types.SimpleNamespace(uuid=cards[index][0][4:], name=cards[index][1], total_memory=80 << 30)

def ones(size, device):
    is_old = "V100" in cards[int(device[5:])][1]
    raise RuntimeError("CUDA error: " + ("no kernel image is available" if is_old else "out of memory"))

cuda = types.SimpleNamespace(init=init, device_count=lambda: len(cards), get_device_properties=properties)
"""


def stand_in_torch(folder, cards, broken=""):
    """The PYTHONPATH that has it. `cards` are pairs of a UUID and a name. A V100 has no kernels; others are full."""
    (folder / "torch.py").write_text(_SOURCE.replace("CARDS", repr(cards)).replace("BROKEN", repr(broken)))
    return os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])
