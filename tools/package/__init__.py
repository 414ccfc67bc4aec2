"""Makes the packages of sandboxd from its built programs. `tools/dev package` runs it."""
