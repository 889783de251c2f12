"""What is kept of a sweep: the result, its folder, and statistics."""
