"""The methods of a plain call, a file each. Python sees the rows, and plans the work from them."""
