"""Players that learn, and their schedules."""
