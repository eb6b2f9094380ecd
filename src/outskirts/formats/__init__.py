"""Everything that touches a file or the network: outside formats and our own store."""
