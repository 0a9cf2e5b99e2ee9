"""Which ticks of a step and of its upstreams belong together. Masks alone decide that."""
