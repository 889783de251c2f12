"""Value iteration in place, one state at a time, on every core: for games too large for arrays."""
