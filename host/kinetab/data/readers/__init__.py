"""File formats: from a path or an array to sensor sources and annotations."""
