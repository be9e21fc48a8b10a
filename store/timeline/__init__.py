"""What the timeline's page reads: a tree of lifetimes, and what happened in a range."""
