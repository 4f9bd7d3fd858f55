"""Corrects the verifier's priors, by what the rest of the frame shows.

The verifier judges each pose alone, and learned on scenes of which a quarter held a similar part.
"""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import median

import numpy as np

from synpo_ros.estimation.object_estimator import Candidate
from synpo_ros.networks.verifier_coding import Outcome

# The chance above which a part is plainly a look-alike, and the log odds that a pose then needs.
_PLAINLY, _AMONG_LOOK_ALIKES = 0.8, 2.0
_SAME_HEAP = 2.0  # diameters
# With this many instances found and no look-alike, one is this much less likely than in training.
_MANY, _RARER = 6, 0.3
_UNCOVERED = 0.9  # with less in view, a wrong pose often looks like a part of another length
# A colourless part that spans under the first number of pixels loses the log odds, and from the
# second on nothing, unless this many instances were found.
_SMALL, _LARGE_ENOUGH, _CLUTTER_DOUBT, _SEVERAL = 50, 70, 1.3, 4
# Among many, a pose needs log odds within the first number of their median, or above the second.
_BELOW_USUAL, _MOST_NEEDED = 2.0, 1.5


def with_frame_priors(groups: list[list[Candidate]], focal: float) -> list[list[Candidate]]:
    """`groups` are rival poses, the likeliest first, and stay in that order."""
    counts = Counter(first.obj for first, *_ in groups if first.log_odds > 0)
    groups = [x if counts[x[0].obj] >= _SEVERAL else _with_clutter_prior(x, focal) for x in groups]
    return _without_outliers(_with_look_alike_prior(groups))


def _without_outliers(groups: list[list[Candidate]]) -> list[list[Candidate]]:
    """Where many instances are plain to see, one that only narrowly passes is often wrong."""
    found = defaultdict(list)
    for first, *_ in groups:
        if first.log_odds > 0 and first.has_depth:
            found[first.obj].append(first.log_odds)
    needed = {
        obj: min(median(odds) - _BELOW_USUAL, _MOST_NEEDED)
        for obj, odds in found.items()
        if len(odds) >= _MANY
    }

    def weighed(members: list[Candidate]) -> list[Candidate]:
        first, least = members[0], needed.get(members[0].obj, 0.0)
        if first.favour or not 0 < first.log_odds < least:
            return members
        return [replace(x, log_odds=x.log_odds - least) for x in members]

    return [weighed(members) for members in groups]


def _with_clutter_prior(members: list[Candidate], focal: float) -> list[Candidate]:
    """Depth hardly shows a small part, and a search meets many edges that could be its own."""
    first = members[0]
    if first.favour or not first.has_depth or first.obj.surface.paint.colours.size:
        return members
    span = focal * first.obj.diameter / first.centre[2]
    doubt = float(np.interp(span, (_SMALL, _LARGE_ENOUGH), (_CLUTTER_DOUBT, 0)))
    return [replace(x, log_odds=x.log_odds - doubt) for x in members] if doubt else members


def _with_look_alike_prior(groups: list[list[Candidate]]) -> list[list[Candidate]]:
    winners = [members[0] for members in groups]
    alike = [x for x in winners if x.verdict.look_alike_chance > _PLAINLY]
    if alike:
        sure = [x for x in winners if x.log_odds > _AMONG_LOOK_ALIKES]
        return [[_doubted(first, alike, sure), *rest] for first, *rest in groups]
    # Without depth, a part of another size never looks plainly different.
    found = [x.obj for x in winners if x.log_odds > 0 and x.has_depth]
    if len(found) < _MANY or len(set(found)) > 1:
        return groups
    return [
        sorted(
            (_trusted(x) if x.obj is found[0] else x for x in members),
            key=lambda each: -each.log_odds - each.favour,
        )
        for members in groups
    ]


def _doubted(found: Candidate, alike: list[Candidate], sure: list[Candidate]) -> Candidate:
    """Where most parts are plainly similar ones, one that narrowly passes is probably one too."""
    lowered = found.log_odds - _AMONG_LOOK_ALIKES
    if lowered < 0 < found.log_odds and _around(found, alike) > _around(found, sure) + 1:
        verdict = found.verdict._replace(fault=Outcome.SIMILAR)
        return replace(found, log_odds=lowered, verdict=verdict)
    return found


def _around(found: Candidate, others: list[Candidate]) -> int:
    centres = np.reshape([each.centre for each in others if each.obj is found.obj], (-1, 3))
    gaps = np.linalg.norm(centres - found.centre, axis=1)
    return int(np.count_nonzero(gaps < _SAME_HEAP * found.obj.diameter))


def _trusted(found: Candidate) -> Candidate:
    """A tracked or covered pose gains nothing, nor one that is probably a look-alike."""
    chance = found.verdict.look_alike_chance
    if found.favour or found.visibility < _UNCOVERED or not 0 < chance < 0.5:
        return found
    share_of_doubt = min(chance * (1 + math.exp(min(found.verdict.log_odds, 50))), 1.0)
    return replace(found, log_odds=found.log_odds - math.log(1 - (1 - _RARER) * share_of_doubt))
