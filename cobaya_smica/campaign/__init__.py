"""Many simulated analyses, and the bias and coverage that they show."""
