"""What R makes of some simulated data: see oracle/make_values.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

R = json.loads((Path(__file__).parent / "oracle" / "values.json").read_text())
LIN, NEW, GEN, AHEAD, CELLS = (pd.DataFrame(R[name]) for name in ("lin", "new", "gen", "ahead", "cells"))


def assert_matches(ours, theirs, tolerance=1e-8):
    """Relative to each value, p-values included. Where R has NA, we must have NaN."""
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), rtol=tolerance, atol=1e-300)
