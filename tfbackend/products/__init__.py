"""What users get. Each product is whole in one module or package, and `goals` lists those that are built."""
