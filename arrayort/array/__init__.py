"""The array-module protocol that operators are written against, its element types, and its module over NumPy."""
