"""The wheel format, which several products read or write."""
