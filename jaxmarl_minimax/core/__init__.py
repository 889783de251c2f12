"""What every other part stands on: pytrees, input checks, schedules and the protocols."""
