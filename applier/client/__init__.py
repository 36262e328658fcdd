"""Talking to an API server: the Client seam, retries, discovery and the verbs built on them."""
