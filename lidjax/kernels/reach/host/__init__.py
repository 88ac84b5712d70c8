"""The exact methods of a plain call, a file each."""
