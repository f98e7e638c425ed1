"""For those who edit C++: finding the targets of a file, and the commands that compile it."""
