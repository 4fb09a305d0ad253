"""ADGM under x1 = x2 and x1 = x3. adgm.py has the notation and the schedule.

x1 <- P1[(x2 + x3) / 2 - (y2 + y3 + f1) / (2 rho)]
x2 <- P2[x1 + (y2 - f2) / rho]                        y2 <- y2 + rho (x1 - x2)
x3 <- P3[x1 + (y3 - f3) / rho]                        y3 <- y3 + rho (x1 - x3)
"""

from typing import ClassVar

from hnn_lightning.solvers.adgm import ADGM


class ADGM1(ADGM):
    """Alternating direction graph matching, with the constraints x1 = x2 and x1 = x3."""

    chained: ClassVar[bool] = False
