"""Prepares wzfit's own CC03 events for Pythia's shower.

Pythia needs the two W bosons in the record, so that its shower keeps their masses. The CC03 matrix element is the same
for all massless decays, so one file of "mu- vm~ u d~" serves for every semileptonic decay of both charges.
"""

import numpy as np

LEPTONS, QUARKS = (11, 13, 15), (1, 3)  # These are the fermions of a W⁻ decay. Each has the antifermion -(id + 1).
BOSON_OF = {13: -24, -14: -24, 2: 24, -1: 24}  # This is also the order in which the fermions are written.


def write_semileptonic(source, target, seed):
    """Give each event random flavours and its two W bosons, and return the number of events."""
    head, *events = source.read_text(encoding="utf-8").split("<event>\n")
    random = np.random.default_rng(seed)
    with target.open("w", encoding="utf-8") as file:
        file.write('<LesHouchesEvents version="1.0">\n' + head[head.index("<init>") :])
        for event in events:
            minus, plus = random.permutation([random.choice(LEPTONS), random.choice(QUARKS)])
            file.write(_with_bosons(event.splitlines()[:7], [minus, -minus - 1, plus + 1, -plus]))
        file.write("</LesHouchesEvents>\n")
    return len(events)


def _with_bosons(lines, ids):
    momenta = {int(fields[0]): np.array(fields[6:10], dtype=float) for fields in map(str.split, lines[3:])}
    if set(momenta) != set(BOSON_OF):
        raise SystemExit(f"The events must be 'mu- vm~ u d~', but one has the PDG ids {list(momenta)}.")
    rows = [f"8 {lines[0].partition(' ')[2]}", *lines[1:3]]
    for boson in (-24, 24):
        total = sum(momenta[pdg] for pdg in BOSON_OF if BOSON_OF[pdg] == boson)
        rows.append(_row(f"{boson} 2 1 2 0 0", total, np.sqrt(total[3] ** 2 - total[:3] @ total[:3])))
    for old, new in zip(BOSON_OF, ids, strict=True):
        mother = 3 if BOSON_OF[old] < 0 else 4
        colours = "0 0" if abs(new) > 10 else "501 0" if new > 0 else "0 501"
        rows.append(_row(f"{new} 1 {mother} {mother} {colours}", momenta[old], 0.0))
    return "\n".join(["<event>", *rows, "</event>\n"])


def _row(start, momentum, mass):
    return " ".join([start, *(f"{x:.13e}" for x in (*momentum, mass)), "0 9"])
