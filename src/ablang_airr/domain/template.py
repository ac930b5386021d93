"""The slots of a germline template, which every aligned residue points into.

V is right-aligned, so that Cys104 has one slot in all genes and a read that lacks its start lines up without gaps:

    ..EVQLVESGG...TAVYYC  AR.....  ..YFDY  WGQGTLVTVSS
    V: 104 slots          V tail   J head  FR4
"""

import numpy as np

V_SLOTS, TAIL_SLOTS, HEAD_SLOTS, FR4_SLOTS = 104, 7, 6, 11
CYS = V_SLOTS - 1
HEAD = V_SLOTS + TAIL_SLOTS
FR4 = HEAD + HEAD_SLOTS
NO_SLOT = FR4 + FR4_SLOTS
"""Of an insertion, or a CDR3 residue that neither gene explains."""

LOCI = ("IGH", "IGK", "IGL", "TRA", "TRB", "TRG", "TRD")
N_IG_LOCI = 3
FR4_LENGTH = np.array([11, 10, 10])
LONGEST_CDR3 = 80
WIDTH = 216
"""Room for any domain: V, an insertion, the longest CDR3 and FR4."""

REGION_STARTS = {"fwr1": 1, "cdr1": 27, "fwr2": 39, "cdr2": 56, "fwr3": 66, "cdr3": 105, "fwr4": 118}
"""The first IMGT position of each region."""
