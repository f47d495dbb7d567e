"""The front door: tables in, every choice made, NumPy out."""
