"""Games, and how to play them."""
