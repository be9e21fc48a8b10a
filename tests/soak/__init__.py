"""Faults by the hundred, while yarnline records, prunes and archives: `make soak`."""
