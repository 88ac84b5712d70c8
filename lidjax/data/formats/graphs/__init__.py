"""The formats that hold only graphs."""
