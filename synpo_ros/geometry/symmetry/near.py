"""Near-symmetries: the turns that only colour or a small feature breaks."""

import numpy as np

from synpo_ros.geometry.symmetry.group import (
    MAX_ORDER,
    Symmetry,
    about_point,
    common_axis,
    turns_about,
)
from synpo_ros.geometry.symmetry.self_match import ODD_ANGLES, SelfMatch
from synpo_ros.geometry.transforms import rotation_angle, rotation_from_vector

MAX_FLIPS = 24  # not counting the turns of a toothed part, which are all listed
FLIP_SPACING = np.radians(25)  # pose refinement corrects smaller turns by itself
_FLIP_OVERLAP = 0.75  # the share of the surface that a near-symmetry must put back on itself


def find_flips(match: SelfMatch, group: Symmetry, candidates: np.ndarray) -> np.ndarray:
    """(M, 4, 4) near-symmetries among the candidate motions and their products."""
    best = candidates[:6]
    products = np.concatenate([candidates, (best[:, None] @ best).reshape(-1, 4, 4)])
    kept = [motion for motion in products if match.overlap(motion) >= _FLIP_OVERLAP]
    steps = _tooth_turns(match, group, np.reshape(kept, (-1, 4, 4)))
    if match.is_flat:
        # A depth camera sees little of a flat part's relief, so its best turn-overs always count.
        normal = match.principal_axes[0]
        kept += list(candidates[candidates[:, :3, :3] @ normal @ normal < -0.95][:2])
    return np.concatenate([steps, distinct(np.array(kept), group, MAX_FLIPS, steps)])


def distinct(
    motions: np.ndarray,
    group: Symmetry,
    most: int,
    known: np.ndarray | tuple[()] = (),
    spacing: float = FLIP_SPACING,
) -> np.ndarray:
    """The first motions that differ from the identity, `known` and each other, up to the group."""
    kept = [np.eye(4), *known]
    for motion in motions:
        if len(kept) > most + len(known):
            break
        if group.is_trivial:
            gap = rotation_angle(np.array(kept), motion).min()
        else:
            gap = min(rotation_angle(group.nearest(motion, other), other) for other in kept)
        if gap > spacing:
            kept.append(motion)
    return np.array(kept)[1 + len(known) :]


def _tooth_turns(match: SelfMatch, group: Symmetry, motions: np.ndarray) -> np.ndarray:
    """Every turn by a whole number of teeth, lobes or flats that is not in the group.

    Refinement cannot slide a gear from one tooth to the next, so none may be left out.
    """
    none = np.zeros((0, 4, 4))
    shared = None if len(group.axes) or match.is_scan else common_axis(motions, 3)
    if shared is None:
        return none
    axis, point = shared

    def mismatch(angle: float) -> float:
        return match.missed_share(about_point(rotation_from_vector(axis * angle), point))

    # A whole step must fit much better than an arbitrary turn does.
    limit = 0.4 * np.median([mismatch(angle) for angle in ODD_ANGLES])
    for count in range(MAX_ORDER, 2, -1):
        steps = sorted({1, (count + 4) // 5, (count + 2) // 3, count // 2}, reverse=True)
        if all(mismatch(2 * np.pi * step / count) < limit for step in steps):
            turns = about_point(turns_about(axis, count)[1:], point)
            return distinct(turns, group, count, spacing=np.pi / count)
    return none
