"""A throwaway control plane on loopback."""
