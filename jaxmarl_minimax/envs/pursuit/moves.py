"""The pursuit's actions."""

import math

# Action 0 stays, and the others move east, north-east, north and so on round.
MOVES = [(0.0, 0.0), *((math.cos(k * math.pi / 4), math.sin(k * math.pi / 4)) for k in range(8))]
