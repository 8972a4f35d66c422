"""ColorRL (Tuan et al. 2021): every pixel is an agent, and picks its colour one bit at a time."""
