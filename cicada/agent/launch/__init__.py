"""From a run that has its slot to a job that the keeper has started."""
