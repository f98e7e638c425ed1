"""The SDK: TensorFlow's C and C++ libraries, with their headers, a CMake package and a pkg-config file."""
