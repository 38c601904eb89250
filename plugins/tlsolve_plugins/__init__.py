"""The solvers that ship with tlsolve. They register by entry point, as any other plugin does."""
