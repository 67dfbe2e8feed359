"""What caching costs and saves."""
