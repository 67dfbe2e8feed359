"""A team's provider credentials, and the one way out to the network."""
