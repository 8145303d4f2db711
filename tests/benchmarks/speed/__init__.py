"""What a call costs, beside a bare relay and a peer. docs/performance.md gives the method and the figures."""
