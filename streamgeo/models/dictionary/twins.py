"""Finding the atoms that stand for the same part or keypoint.

The loss does not rise if round table tops take one atom and square ones another, or if two atoms
share one part.
"""

import torch

from streamgeo.models.dictionary.network import POINTS, AtomNetwork, activated
from streamgeo.models.dictionary.probes import Probes

_SHAPES = 256
# Twins differ by less than this, where atoms on different marks differ by 1.
_ALIKE = 0.2
# An atom with less than this fraction of all atoms' sum stands for nothing.
_SPARE = 0.002


@torch.no_grad()
def twin_groups(network: AtomNetwork, probes: Probes, mode: str) -> list[int]:
    """Group the atoms that lie on the same marks wherever both occur; return K group numbers."""
    device = next(network.parameters()).device
    clouds, functions = (part[:: len(part) // _SHAPES + 1, :POINTS] for part in probes)
    atoms = activated(torch.cat([network(c.to(device)).cpu() for c in clouds.split(16)]), mode)
    masses = atoms.sum(dim=1) + 1e-20
    marks = atoms.mT @ functions / masses[..., None]
    together, lengths = torch.minimum(masses[..., None], masses[:, None]), marks.square().sum(dim=2)
    shared = (together * (marks @ marks.mT)).sum(dim=0)
    apart = 1 - 2 * shared / ((together * (lengths[..., None] + lengths[:, None])).sum(0) + 1e-30)

    fractions = masses.sum(dim=0) / masses.sum()
    leaders, groups = list[int](), [0] * len(fractions)
    for atom in fractions.argsort(descending=True).tolist():
        gaps = apart[atom, leaders]
        if leaders and (gaps.min() < _ALIKE or fractions[atom] < _SPARE):
            groups[atom] = int(gaps.argmin())
        else:
            groups[atom] = len(leaders)
            leaders.append(atom)
    return groups
