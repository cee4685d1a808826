"""Past one machine's time and memory: approximate search, memory maps and Dask."""
