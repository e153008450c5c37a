"""SonicBench (Sun et al., 2026): its findings, stimuli in its layout, psychometric curves and linear probes."""
